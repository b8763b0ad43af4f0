/* The life of a process: fork, exec and exit. */
#pragma once
#include "emulators.h"
#include "shells.h"
#include "steps.h"
#include "tally.h"

#define MAX_TEXT_BYTES (128 * 1024)
#define SIGNAL_GROUP_EXIT 4

/* This fires before the child first runs, so the child never runs untagged. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *ctx)
{
	struct task_struct *task = (void *)ctx[0], *child_task = (void *)ctx[1];
	struct thread *parent = active_thread(bpf_get_current_task_btf());
	struct sandbox *sandbox = parent ? observed(parent->lineage.who.sandbox) : NULL;
	struct thread *child = sandbox ? mark(child_task, sandbox, &parent->lineage.who) : NULL;

	if (!child)
		return 0;
	struct identity who = child->lineage.who;

	child->lineage = parent->lineage;
	child->lineage.who = who;
	if (child_task->tgid == task->tgid)
		return 0;
	EMIT(&who, KIND_FORK, MAJOR, fork_record, child_task->start_boottime, pid_at(child_task, sandbox->pid_level, 0),
	     parent->lineage.who.process);
	/* CLONE_INTO_CGROUP fires no cgroup tracepoint. */
	if (cgroup_of(child_task) != cgroup_of(task))
		check_cgroup(&who, cgroup_of(child_task));
	return 0;
}

SHARED int report_text(struct identity *who, __u64 start, __u64 size, int is_environment)
{
	struct draft *draft = draft_for(FOR_EXEC);

	if (!who || !draft)
		return 0;
	for (__u32 offset = 0; offset < size && offset < MAX_TEXT_BYTES; offset += PATH_MAX) {
		struct text_record *text = begin(draft, who, KIND_TEXT, sizeof(*text));

		*text = (struct text_record){is_environment, offset};
		add_bytes(draft, start + offset, size - offset, USER);
		finish(draft, MAJOR);
	}
	return 0;
}

static __always_inline void report_exec(struct thread *thread, struct draft *draft, __u64 exec_address)
{
	struct linux_binprm *exec = (void *)exec_address;
	struct mm_struct *memory = bpf_get_current_task_btf()->mm;
	struct sandbox *sandbox = observed(thread->lineage.who.sandbox);
	struct program *program = &draft->program;

	if (!sandbox)
		return;
	find_program(draft, sandbox, exec_address);
	recognise_shell(thread, program);
	report_view(draft, &thread->lineage.who);

	struct exec_record *record = begin(draft, &thread->lineage.who, KIND_EXEC, sizeof(*record));

	record->ids = current_ids(sandbox);
	record->argv_bytes = memory->arg_end - memory->arg_start;
	record->is_script = program->is_script;
	record->added_arguments = program->added_arguments;
	if (program->file)
		identify(&record->file, program->file);
	add_file_path(draft, BPF_CORE_READ(exec, file));
	ADD_TASK_PATH(draft, pwd);
	add_name(draft, AT_FDCWD, (__u64)BPF_CORE_READ(exec, filename), KERNEL);
	if (!program->file)
		add_name(draft, AT_FDCWD, program->path, USER);
	else if (program->added_arguments)
		add_file_path(draft, (void *)program->file);
	finish(draft, MAJOR);
}

/* Fires only once exec has succeeded. The arguments are the new program's own copy, which no thread can race. */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool is_step = !thread_of(task) && start_step(plain_argument(ctx, 2));
	struct thread *thread = thread_of(task);
	struct draft *draft = draft_for(FOR_EXEC);
	struct process *process = thread ? process_of(task) : NULL;

	if (!process || !draft || !observed(thread->lineage.who.sandbox))
		return 0;
	/* Until this exec the memory was the runtime's, or was shared with the parent. */
	process->peak_before_exec = task->signal->maxrss;
	if (is_step)
		process->cpu = -task->se.sum_exec_runtime;
	struct lineage *lineage = &thread->lineage;
	struct mm_struct *memory = task->mm;

	flush_repeats(thread);
	thread->last_dentry = thread->reading.size = 0;
	lineage->next_fd_alarm = FIRST_FD_ALARM;
	/* The environment is never stored. It only tells the redactor which values are secrets. */
	if (is_step)
		report_text(&lineage->who, memory->env_start, memory->env_end - memory->env_start, true);
	report_text(&lineage->who, memory->arg_start, memory->arg_end - memory->arg_start, false);
	report_exec(thread, draft, plain_argument(ctx, 2));
	check_credentials(lineage);
	return 0;
}

/* Who adopts a dying process's children: the nearest subreaper in its PID namespace, or else that namespace's init. */
SHARED __u32 heir_of_current(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 level = BPF_CORE_READ(pid, level);
	struct upid *upid = upid_at(pid, level);
	struct task_struct *heir = BPF_CORE_READ(upid, ns, child_reaper), *ancestor = task;

	for (int i = 0; i < 64; i++) {
		ancestor = BPF_CORE_READ(ancestor, real_parent);
		if (ancestor == heir || BPF_CORE_READ(ancestor, thread_pid, level) != level)
			break;
		struct signal_struct *signal = BPF_CORE_READ(ancestor, signal);

		if (BPF_CORE_READ_BITFIELD_PROBED(signal, is_child_subreaper)) {
			heir = ancestor;
			break;
		}
	}
	struct process *process = process_of(heir);

	return process && BPF_CORE_READ(heir, tgid) != BPF_CORE_READ(task, tgid) ? process->who.process : 0;
}

enum { MM_FILEPAGES, MM_ANONPAGES, MM_SHMEMPAGES = 3 };

/* The kernel's own peak spans execs. Where that hides the last program's, newer kernels still show its memory. */
static __always_inline __u64 peak_pages(struct task_struct *task, struct process *process)
{
	struct mm_struct *memory = task->mm;
	__u64 peak = task->signal->maxrss;

	if (peak > process->peak_before_exec || !memory || !bpf_core_field_exists(memory->rss_stat[0].count))
		return peak;
	__s64 resident = memory->rss_stat[MM_FILEPAGES].count + memory->rss_stat[MM_ANONPAGES].count +
			 memory->rss_stat[MM_SHMEMPAGES].count;

	return resident > (__s64)memory->hiwater_rss ? (__u64)resident : memory->hiwater_rss;
}

/* Fires for each thread, before the parent can reap it. */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_of(task);
	struct process *process = thread ? process_of(task) : NULL;

	if (!process)
		return 0;
	flush_reading(thread);
	flush_repeats(thread);
	flush_counts(thread, FOR_EXIT);
	__sync_fetch_and_add(&process->cpu, task->se.sum_exec_runtime);
	if (__sync_fetch_and_add(&process->threads, -1) != 1)
		return 0;

	struct signal_struct *signal = task->signal;
	struct sandbox *sandbox = observed(process->who.sandbox);
	__u32 tgid = task->tgid, heir = heir_of_current();
	bool ends_step = !process_of(task->real_parent);

	EMIT(&process->who, KIND_EXIT, ends_step ? MAJOR | URGENT : MAJOR, exit_record, process->cpu,
	     peak_pages(task, process), signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code,
	     heir);
	bpf_map_delete_elem(&processes, &tgid);
	/* This comes last, so that user space finds every record in the ring once it sees no process alive. */
	if (sandbox)
		__sync_fetch_and_sub(&sandbox->alive, 1);
	return 0;
}
