/*
 * A view is the tree of mounts that a process sees after it has left the sandbox's mount namespace, as bubblewrap does.
 * User space needs it to resolve the names that the process gives.
 */
#pragma once
#include "paths.h"

#define MAX_VIEW_STEPS 1024 /* two for each mount */

static __always_inline void begin_mount(struct draft *draft, struct mount *mount, __u32 parent)
{
	struct identity who = {draft->header.sandbox, draft->header.process, draft->header.pid, draft->header.step, 0};
	struct mount_record *record = begin(draft, &who, KIND_MOUNT, sizeof(*record));

	record->view = draft->view;
	record->id = BPF_CORE_READ(mount, mnt_id);
	record->parent = parent;
}

static long report_mount(__u32 index, struct draft **context)
{
	struct draft *draft = *context;

	if (!advance(&draft->view_walk))
		return !draft->view_walk.mount;
	struct mount *mount = (void *)draft->view_walk.mount, *parent = BPF_CORE_READ(mount, mnt_parent);

	begin_mount(draft, mount, BPF_CORE_READ(parent, mnt_id));
	add_path(draft, (__u64)mount, (__u64)BPF_CORE_READ(mount, mnt.mnt_root));
	add_path(draft, (__u64)parent, (__u64)BPF_CORE_READ(mount, mnt_mountpoint));
	return !finish(draft, MAJOR);
}

/* Call it before beginning a record that has names. It sets draft->view, and describes that view if it is new. */
SHARED int report_view(struct draft *draft, struct identity *who)
{
	struct sandbox *sandbox = who ? observed(who->sandbox) : NULL;
	struct task_struct *task = bpf_get_current_task_btf();
	struct mount *root = root_mount_of(task);
	struct draft *context = draft;

	if (!draft)
		return 0;
	draft->view = 0;
	if (!sandbox || !is_foreign(root, sandbox))
		return 0;
	struct mnt_namespace *namespace = BPF_CORE_READ(root, mnt_ns);

	/* The namespace's `event` changes with each mount and unmount. */
	draft->view = scramble(scramble(namespace_id(namespace)) ^ BPF_CORE_READ(namespace, event));
	draft->view = scramble(scramble(draft->view ^ (__u64)root) ^ (__u64)BPF_CORE_READ(task, fs, root.dentry)) | 1;
	struct seen_key key = {who->sandbox, draft->view, .purpose = SEEN_VIEW};

	if (bpf_map_lookup_elem(&seen, &key))
		return 0;
	begin(draft, who, KIND_MOUNT, 0);
	draft->view_walk = (struct mount_walk){.top = (__u64)root, .mount = (__u64)root};
	bpf_loop(MAX_VIEW_STEPS, report_mount, &context, 0);
	if (!draft->view_walk.mount) {
		begin_mount(draft, root, NO_MOUNT);
		ADD_TASK_PATH(draft, root);
		finish(draft, MAJOR);
	}
	/* The view is noted as seen last, so that no other thread can use it before all of it is in the ring. */
	return is_news(&key, 0);
}
