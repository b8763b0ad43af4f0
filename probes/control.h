/* What the observer asks of the probes. */
#pragma once
#include "mounts.h"
#include "scope.h"

static __always_inline void meet_observer(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct cgroup *cgroup = cgroup_of(task);

	own_start = bpf_ktime_get_boot_ns();
	own_root_mount = (__u64)root_mount_of(task);
	own_pid_level = BPF_CORE_READ(pid, level);
	struct upid *upid = upid_at(pid, own_pid_level);

	own_pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
	for (int i = 0; i < MAX_CGROUP_LEVELS && cgroup; i++, cgroup = parent_of(cgroup))
		own_cgroups[BPF_CORE_READ(cgroup, level) & (MAX_CGROUP_LEVELS - 1)] = BPF_CORE_READ(cgroup, kn, id);
}

/* This is never attached. The observer runs it to change one field of a sandbox, which a map update cannot do. */
SEC("raw_tp")
int control(__u64 *ctx)
{
	__u64 command = ctx[0], id = ctx[1], value = ctx[2];
	struct sandbox fresh = {.is_container = command == COMMAND_ADOPT};

	if (command == COMMAND_HELLO) {
		meet_observer();
		return 0;
	}
	if (command == COMMAND_NOTE_LATE) {
		note_late(id);
		return 0;
	}
	if (command == COMMAND_ADD || command == COMMAND_ADOPT || command == COMMAND_LOOK_INSIDE)
		bpf_map_update_elem(&sandboxes, &id, &fresh, BPF_NOEXIST);
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &id);

	if (sandbox && command == COMMAND_LOOK_INSIDE)
		sandbox->holds_engine = true;
	if (!sandbox || sandbox->muted)
		return 1;
	if (command == COMMAND_ADOPT) {
		adopt(sandbox, value);
	} else if (command == COMMAND_MUTE || command == COMMAND_LOOK_INSIDE) {
		sandbox->muted = true;
		if (sandbox->late_before)
			__sync_fetch_and_sub(&late_sandboxes, 1);
	} else if (command == COMMAND_CREDIT) {
		__sync_fetch_and_sub(&sandbox->backlog, value);
	} else if (command == COMMAND_LOSE) {
		count_loss(sandbox);
	} else if (command == COMMAND_SHED) {
		sandbox->shed = value;
	} else if (command == COMMAND_MARK) {
		__sync_fetch_and_add(&sandbox->marks, 1);
		__sync_fetch_and_add(&sandbox->changes, 1);
	}
	return 0;
}
