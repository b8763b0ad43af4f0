/* User and group ids, and their changes. */
#pragma once
#include "mounts.h"

#define UNMAPPED_ID 65534

/* The number that a user namespace gives to one of the kernel's ids. */
SHARED __u32 mapped_id(__u64 map_address, __u32 id)
{
	struct uid_gid_map *map = (void *)map_address;
	struct uid_gid_extent *extent = (void *)map + bpf_core_field_offset(struct uid_gid_map, extent);
	__u32 extents = BPF_CORE_READ(map, nr_extents);

	/* A longer map is stored elsewhere. Runtimes write one or two extents. */
	if (extents > 5)
		return id;
	for (__u32 i = 0; i < 5 && i < extents; i++, extent++) {
		__u32 offset = id - BPF_CORE_READ(extent, lower_first);

		if (offset < BPF_CORE_READ(extent, count))
			return BPF_CORE_READ(extent, first) + offset;
	}
	return UNMAPPED_ID;
}

/* The ids as the sandbox's user namespace numbers them, so that being root in a nested namespace is not a gain. */
static __always_inline struct ids current_ids(struct sandbox *sandbox)
{
	const struct cred *cred = bpf_get_current_task_btf()->cred;
	__u64 users = sandbox->user_namespace + bpf_core_field_offset(struct user_namespace, uid_map);
	__u64 groups = sandbox->user_namespace + bpf_core_field_offset(struct user_namespace, gid_map);

	return (struct ids){
		mapped_id(users, cred->uid.val),  mapped_id(users, cred->euid.val),  mapped_id(users, cred->suid.val),
		mapped_id(groups, cred->gid.val), mapped_id(groups, cred->egid.val), mapped_id(groups, cred->sgid.val),
	};
}

static __always_inline bool in_own_user_namespace(struct sandbox *sandbox)
{
	return sandbox && is_own_user_namespace(
				  BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), cred, user_ns), sandbox);
}

SHARED int check_credentials(struct lineage *lineage)
{
	struct sandbox *sandbox = lineage ? observed(lineage->who.sandbox) : NULL;

	if (!sandbox)
		return 0;
	struct ids now = current_ids(sandbox), *old = &lineage->ids;

	if (now.uid == old->uid && now.euid == old->euid && now.suid == old->suid && now.gid == old->gid &&
	    now.egid == old->egid && now.sgid == old->sgid)
		return 0;
	EMIT(&lineage->who, KIND_CREDENTIALS, MAJOR, credentials_record, *old, now, in_own_user_namespace(sandbox), 0);
	*old = now;
	return 0;
}
