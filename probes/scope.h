/* Which tasks are observed: those that exec inside a sandbox's cgroup, and all that descend from them. */
#pragma once
#include "emit.h"

static __always_inline struct cgroup *cgroup_of(struct task_struct *task)
{
	return BPF_CORE_READ(task, cgroups, dfl_cgrp);
}

static __always_inline struct cgroup *parent_of(struct cgroup *cgroup)
{
	return BPF_CORE_READ(cgroup, self.parent, cgroup);
}

struct container_id {
	char digits[CONTAINER_ID_BYTES];
};

/* Docker, Podman and containerd end a container's cgroup's name with its id, and under systemd with ".scope". */
SHARED int read_container_id(struct container_id *id, __u64 cgroup_address)
{
	struct cgroup *cgroup = (void *)cgroup_address;
	const char *name = BPF_CORE_READ(cgroup, kn, name);
	struct draft *draft = draft_for(FOR_EXEC);
	char dot = 0;

	if (!id || !draft)
		return false;
	long length = bpf_probe_read_kernel_str(draft->path, NAME_MAX + 1, name) - 1;

	if (length < CONTAINER_ID_BYTES)
		return false;
	bpf_probe_read_kernel(&dot, 1, name + length - (sizeof(".scope") - 1));
	if (dot == '.')
		length -= sizeof(".scope") - 1;
	if (length < CONTAINER_ID_BYTES || bpf_probe_read_kernel(id, sizeof(*id), name + length - sizeof(*id)))
		return false;
	for (int i = 0; i < CONTAINER_ID_BYTES; i++) {
		__u64 place = (__u8)id->digits[i] - '0';

		/* A bit for each of 0-9 and a-f. */
		if (place >= 64 || !(0x7e0000000003ffULL >> place & 1))
			return false;
		if (settings.only_container[0] && settings.only_container[i] != id->digits[i])
			return false;
	}
	return true;
}

struct search {
	struct container_id scratch;
	__u64 cgroup;
	__u64 known;
	__u64 container;
	bool by_name;
	bool in_parent;
};

static long search_level(__u32 index, struct search *search)
{
	struct cgroup *cgroup = (void *)search->cgroup;
	__u64 id = BPF_CORE_READ(cgroup, kn, id);

	if (!cgroup || id == settings.parent_cgroup) {
		search->in_parent = cgroup || !settings.parent_cgroup;
		return 1;
	}
	search->cgroup = (__u64)parent_of(cgroup);
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &id);

	if (sandbox && sandbox->holds_engine)
		return 0;
	if (sandbox) {
		search->known = id;
		search->container = 0;
	} else if (search->by_name && id != own_cgroups[BPF_CORE_READ(cgroup, level) & (MAX_CGROUP_LEVELS - 1)] &&
		   read_container_id(&search->scratch, (__u64)cgroup)) {
		/* A container around the observer itself is not a sandbox. */
		search->container = (__u64)cgroup;
	}
	return 0;
}

SHARED __u64 add_container(__u64 cgroup_address)
{
	struct draft *draft = draft_for(FOR_EXEC);
	struct cgroup *cgroup = (void *)cgroup_address;
	__u64 id = BPF_CORE_READ(cgroup, kn, id);

	if (!draft)
		return 0;
	/* It is built in the draft, since all frames of a call chain share 512 bytes of stack. */
	struct sandbox *sandbox = (void *)draft->rest;

	__builtin_memset(sandbox, 0, sizeof(*sandbox));
	sandbox->is_container = true;
	read_container_id((struct container_id *)sandbox->container, cgroup_address);
	bpf_map_update_elem(&sandboxes, &id, sandbox, BPF_NOEXIST);
	return id;
}

/* The id of the outermost sandbox around a cgroup, or 0. With `by_name`, a new container becomes a sandbox. */
SHARED __u64 sandbox_around(__u64 cgroup, int by_name)
{
	struct search search = {.cgroup = cgroup, .by_name = by_name};

	bpf_loop(4096, search_level, &search, 0);
	return search.container && search.in_parent ? add_container(search.container) : search.known;
}

static __always_inline __u64 root_of(struct task_struct *task)
{
	return (__u64)BPF_CORE_READ(task, fs, root.dentry);
}

static __always_inline void note_late(__u64 cgroup_id)
{
	late_cgroups[cgroup_id & (LATE_SLOTS - 1)] = true;
}

/* From now on, the sandbox's untagged tasks that started before this boot time are tagged when they next act. */
static __always_inline void adopt(struct sandbox *sandbox, __u64 started_before)
{
	if (sandbox->late_before)
		return;
	sandbox->late_before = started_before;
	__sync_fetch_and_add(&late_sandboxes, 1);
}

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);
}

/* A process's id in the PID namespace at `level`, or 0 if it has none there. */
static __always_inline __u32 pid_at(struct task_struct *task, __u32 level, __u64 namespace)
{
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	struct upid *upid = upid_at(pid, level);

	if (level > BPF_CORE_READ(pid, level) || (namespace && (__u64)BPF_CORE_READ(upid, ns) != namespace))
		return 0;
	return BPF_CORE_READ(upid, nr);
}

static __always_inline void check_cgroup(const struct identity *who, struct cgroup *cgroup)
{
	struct header header = header_for(who, KIND_LEFT_CGROUP);

	if (sandbox_around((__u64)cgroup, false) != who->sandbox)
		submit(&header, sizeof(header), MAJOR);
}

/* A task that leaves its sandbox's cgroup stays tagged, so leaving hides nothing. */
SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(__u64 *ctx)
{
	struct cgroup *destination = (void *)plain_argument(ctx, 0);
	struct process *process = process_of((void *)ctx[2]);

	if (BPF_CORE_READ(destination, root, hierarchy_id))
		return 0;
	if (process)
		check_cgroup(&process->who, destination);
	else if (late_sandboxes && sandbox_around((__u64)destination, false))
		note_late(BPF_CORE_READ(destination, kn, id)); /* it may be yet to act */
	return 0;
}
