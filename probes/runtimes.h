/* Telling a container's own programs from what its runtime runs in the same cgroup to set it up. */
#pragma once
#include "mounts.h"
#include "scope.h"

#define MAX_ANCESTORS 16

static __always_inline struct mnt_namespace *mount_namespace_of(struct task_struct *task)
{
	struct mount *root = root_mount_of(task);

	return BPF_CORE_READ(root, mnt_ns);
}

/* The nearest ancestor in another cgroup: the runtime, or whatever looks after the container for it. */
static __always_inline struct task_struct *outsider_above(struct task_struct *task)
{
	struct cgroup *cgroup = cgroup_of(task);

	for (int i = 0; i < MAX_ANCESTORS && cgroup_of(task) == cgroup; i++)
		task = BPF_CORE_READ(task, real_parent);
	return task;
}

/* The task, or its furthest ancestor, that has left the outsider's mount namespace. */
static __always_inline struct task_struct *first_inside(struct task_struct *task, struct task_struct *outsider)
{
	struct mnt_namespace *outside = mount_namespace_of(outsider);

	for (int i = 0; i < MAX_ANCESTORS; i++) {
		struct task_struct *parent = BPF_CORE_READ(task, real_parent);

		if (mount_namespace_of(parent) == outside)
			break;
		task = parent;
	}
	return task;
}

/* A runtime finds the container's program by a path. One that runs itself again, as gVisor does, uses a descriptor. */
static __always_inline bool is_runtime_itself(struct task_struct *task, struct linux_binprm *exec)
{
	struct mount *mount = MOUNT_OF(BPF_CORE_READ(exec, file, f_path.mnt));

	return BPF_CORE_READ(exec, interp) == BPF_CORE_READ(exec, filename) &&
	       BPF_CORE_READ(mount, mnt_ns) != mount_namespace_of(task);
}

/*
 * At the exec of an untagged task in a container's cgroup. A helper that still has the runtime's root is set-up. So is
 * a hook, which the container's first process starts before it runs the container's program. Nothing is taken for a
 * hook once a step has begun, so an agent has no way to run one.
 */
SHARED int is_setup(struct sandbox *sandbox, __u64 exec_address)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	if (!sandbox || root_of(task) == sandbox->root)
		return false;
	struct task_struct *outsider = outsider_above(task);

	if (root_of(outsider) == root_of(task))
		return true;
	struct task_struct *first = first_inside(task, outsider);

	/* A container that is older than the probes may have begun its steps unseen. */
	if (sandbox->steps || sandbox->late_before || BPF_CORE_READ(first, start_boottime) < own_start)
		return false;
	if (first == task && !is_runtime_itself(task, (void *)exec_address))
		return false;
	sandbox->hook_parent = BPF_CORE_READ(first, tgid);
	return true;
}

/* At the first step of a container that had hooks. What they left running is tagged when it next acts. */
SHARED int end_setup(struct sandbox *sandbox, struct identity *who)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	if (!sandbox || !who)
		return 0;
	if (BPF_CORE_READ(task, tgid) != (int)sandbox->hook_parent)
		report_blindness(who, BLIND_FIRST_PROCESS, 0);
	if (BPF_CORE_READ(task, cgroups, nr_tasks) > 1) {
		note_late(BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id));
		adopt(sandbox, bpf_ktime_get_boot_ns());
	}
	return 0;
}
