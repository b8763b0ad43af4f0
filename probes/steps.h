/* Tagging tasks as observed: a step's first process, a forked child, or a task that ran before the observer. */
#pragma once
#include "credentials.h"
#include "paths.h"
#include "runtimes.h"

#define FIRST_FD_ALARM 64

#define STORAGE_TRIES 16

/*
 * Newer kernels take this memory from kmalloc_nolock(), which fails rather than wait for a lock that another CPU
 * holds. That happens to a few new tasks in 100,000 however much memory is free, and the lock is soon released.
 */
static __always_inline struct thread *new_thread(struct task_struct *task)
{
	struct thread *thread = NULL;

	for (int tries = 0; tries < STORAGE_TRIES && !thread; tries++)
		thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	return thread;
}

/* Tags `task`. If its process is new, that gets a number, and the sandbox and step of `origin`. */
static __always_inline struct thread *mark(struct task_struct *task, struct sandbox *sandbox,
					   const struct identity *origin)
{
	struct thread *thread = new_thread(task);
	struct process *process = process_of(task);
	__u32 tgid = task->tgid;

	if (thread && !process) {
		struct process fresh = {.who = *origin};

		fresh.who.process = __sync_fetch_and_add(&sandbox->processes, 1) + 1;
		fresh.who.pid = pid_at(task, own_pid_level, own_pid_namespace);
		if (!bpf_map_update_elem(&processes, &tgid, &fresh, BPF_NOEXIST))
			__sync_fetch_and_add(&sandbox->alive, 1);
		process = process_of(task);
	}
	if (!thread || !process) {
		if (thread)
			bpf_task_storage_delete(&threads, task);
		count_loss(sandbox);
		return NULL;
	}
	__sync_fetch_and_add(&process->threads, 1);
	thread->lineage.who = process->who;
	return thread;
}

/* Tags the current task as the first of a step. Another thread of a late process may have begun the step already. */
static __always_inline struct thread *enter(__u64 id, struct sandbox *sandbox)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct identity origin = {.sandbox = id};

	if (!sandbox->root) {
		struct mount *root_mount = root_mount_of(task);

		sandbox->root = root_of(task);
		sandbox->root_mount = (__u64)root_mount;
		sandbox->mount_namespace = namespace_id(BPF_CORE_READ(root_mount, mnt_ns));
		sandbox->user_namespace = (__u64)BPF_CORE_READ(task, cred, user_ns);
		sandbox->pid_level = BPF_CORE_READ(task, thread_pid, level);
	}
	if (!process_of(task))
		origin.step = __sync_fetch_and_add(&sandbox->steps, 1) + 1;
	struct thread *thread = mark(task, sandbox, &origin);

	if (thread) {
		thread->lineage.ids = current_ids(sandbox);
		thread->lineage.next_fd_alarm = FIRST_FD_ALARM;
	}
	return thread;
}

/* Call this at the exec of an untagged task. Returns whether the task begins a step. */
SHARED int start_step(__u64 exec_address)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 id = sandbox_around((__u64)cgroup_of(task), settings.find_containers);
	struct sandbox *sandbox = observed(id);
	struct draft *draft = draft_for(FOR_EXEC);

	if (!sandbox || !draft || (sandbox->is_container && is_setup(sandbox, exec_address)))
		return false;
	struct thread *thread = enter(id, sandbox);

	if (!thread)
		return false;
	struct step_record *step = begin(draft, &thread->lineage.who, KIND_STEP, sizeof(*step));

	step->start = task->start_boottime;
	step->sandbox_pid = pid_at(task, sandbox->pid_level, 0);
	for (int fd = 0; fd < 3; fd++) {
		struct file *file = file_at(fd);

		identify(&step->streams[fd], (__u64)file);
		add_file_path(draft, file);
		if (step->streams[fd].rdev != NULL_DEVICE) {
			thread->lineage.stream_inodes[fd] = (__u64)BPF_CORE_READ(file, f_inode);
			thread->lineage.stream_numbers[fd] = step->streams[fd].inode;
		}
	}
	finish(draft, MAJOR);
	if (sandbox->hook_parent && thread->lineage.who.step == 1)
		end_setup(sandbox, &thread->lineage.who);
	return true;
}

SHARED int report_late_step(struct identity *who, __u64 start, __u32 sandbox_pid)
{
	if (who)
		EMIT(who, KIND_STEP, MAJOR, step_record, .start = start, .sandbox_pid = sandbox_pid, .late = true);
	return 0;
}

SHARED int join_late(__u64 id)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 start = BPF_CORE_READ(task, group_leader, start_boottime);
	struct sandbox *sandbox = observed(id);
	bool known = process_of(task);

	if (!sandbox || start >= sandbox->late_before)
		return false;
	struct thread *thread = enter(id, sandbox);

	if (thread && !known)
		report_late_step(&thread->lineage.who, start, pid_at(task, sandbox->pid_level, 0));
	return thread != NULL;
}

/*
 * A quick filter that spares the host a walk of the cgroup tree at every system call. A false yes costs only the walk.
 */
static __always_inline bool may_be_late(struct task_struct *task)
{
	return late_sandboxes && late_cgroups[task->cgroups->dfl_cgrp->kn->id & (LATE_SLOTS - 1)];
}

/* The state of `task`, which is the current task. In a sandbox that was attached late, tasks are tagged as they act. */
static __always_inline struct thread *active_thread(struct task_struct *task)
{
	struct thread *thread = thread_of(task);

	if (!thread && may_be_late(task) && join_late(sandbox_around((__u64)cgroup_of(task), false)))
		thread = thread_of(task);
	return thread && !thread->muted ? thread : NULL;
}
