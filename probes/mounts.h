/* Mounts: walking a tree of them, and finding where the sandbox has a file that was reached through another's. */
#pragma once
#include "emit.h"

#define MAX_MOUNT_STEPS 16384

#define MOUNT_OF(vfsmount) ((struct mount *)((__u64)(vfsmount)-bpf_core_field_offset(struct mount, mnt)))

static __always_inline struct mount *root_mount_of(struct task_struct *task)
{
	return MOUNT_OF(BPF_CORE_READ(task, fs, root.mnt));
}

static __always_inline __u64 file_system_of(__u64 mount)
{
	return (__u64)BPF_CORE_READ((struct mount *)mount, mnt.mnt_sb);
}

/* The dentry that a mount shows at its mount point. */
static __always_inline __u64 top_of(__u64 mount)
{
	return mount ? (__u64)BPF_CORE_READ((struct mount *)mount, mnt.mnt_root) : 0;
}

/* The kernel's own mounts, for pipes and sockets, have an error code in place of a namespace. */
static __always_inline bool is_internal(struct mnt_namespace *namespace)
{
	return (__u64) namespace >= (__u64)-MAX_ERRNO;
}

/* Unlike a namespace's address, this number is never reused. Linux 6.18 moved it into `ns`. */
static __always_inline __u64 namespace_id(struct mnt_namespace *namespace)
{
	if (!namespace)
		return 0;
	if (bpf_core_field_exists(namespace->seq))
		return BPF_CORE_READ(namespace, seq);
	return BPF_CORE_READ(namespace, ns.ns_id);
}

/* Whether a mount is detached, or belongs to another mount namespace than the sandbox's. */
static __always_inline bool is_foreign(struct mount *mount, struct sandbox *sandbox)
{
	struct mnt_namespace *namespace = BPF_CORE_READ(mount, mnt_ns);

	return !is_internal(namespace) && namespace_id(namespace) != sandbox->mount_namespace;
}

/* One step through a tree of mounts, parents first. Tells whether it came to a new mount. At the end `mount` is 0. */
static __always_inline bool advance(struct mount_walk *walk)
{
	struct mount *mount = (void *)walk->mount;
	struct mount *parent = walk->leaving ? BPF_CORE_READ(mount, mnt_parent) : mount;
	__u64 next =
		(__u64)(walk->leaving ? BPF_CORE_READ(mount, mnt_child.next) : BPF_CORE_READ(mount, mnt_mounts.next));

	if (walk->leaving && walk->mount == walk->top) {
		walk->mount = 0;
		return false;
	}
	walk->leaving = next == (__u64)parent + bpf_core_field_offset(struct mount, mnt_mounts);
	walk->mount = walk->leaving ? (__u64)parent : next - bpf_core_field_offset(struct mount, mnt_child);
	return !walk->leaving;
}

/*
 * One step of the search for a file's home: the sandbox's mount whose root is the file's highest ancestor. The highest
 * is the right one because /dev/null, say, is also mounted on each path that the runtime masks.
 */
static long seek_home(__u32 index, struct draft **context)
{
	struct draft *draft = *context;
	struct home_search *search = &draft->search;
	struct dentry *ancestor = (void *)search->ancestor;

	if (!ancestor) {
		if (index && !advance(&search->walk))
			return !search->walk.mount;
		if (file_system_of(search->walk.mount) == search->file_system) {
			search->ancestor = draft->dentry;
			search->height = 1;
		}
		return 0;
	}
	struct dentry *parent = BPF_CORE_READ(ancestor, d_parent);
	bool found = search->ancestor == top_of(search->walk.mount);

	if (found && search->height > search->home_height) {
		search->home = search->walk.mount;
		search->home_height = search->height;
	}
	search->ancestor = found || parent == ancestor ? 0 : (__u64)parent;
	search->height++;
	return found && parent == ancestor; /* the root of the file system, so none is higher */
}

enum { TMPFS_MAGIC = 0x01021994, RAMFS_MAGIC = 0x858458f6, DEVPTS_MAGIC = 0x1cd1, MQUEUE_MAGIC = 0x19800202 };
enum { PROC_MAGIC = 0x9fa0, SYSFS_MAGIC = 0x62656572, NSFS_MAGIC = 0x6e736673, OVERLAY_MAGIC = 0x794c7630 };

/* Where a file is, as far as the sandbox's own tree goes. */
enum whereabouts {
	IN_TREE,
	IN_PROC, /* a new mount of procfs or sysfs shows the kernel's files, as the sandbox's mount does */
	IN_SYS,
	IN_PRIVATE, /* a file system that began empty, and that only a namespace made in the sandbox has */
	ELSEWHERE,  /* outside, or on a file system such as an overlay, which can show any file under any name */
};

static __always_inline bool is_own_user_namespace(struct user_namespace *namespace, struct sandbox *sandbox)
{
	struct user_namespace *first = (void *)sandbox->user_namespace;

	return BPF_CORE_READ(namespace, level) > BPF_CORE_READ(first, level);
}

/* For draft->dentry on a foreign draft->mount. If the file is IN_TREE, the mount becomes the sandbox's, or 0. */
static __always_inline enum whereabouts locate(struct draft *draft, struct sandbox *sandbox)
{
	struct mount *mount = (void *)draft->mount;
	struct dentry *root = (void *)sandbox->root;
	struct super_block *file_system = BPF_CORE_READ(mount, mnt.mnt_sb);
	/* The sandbox's namespace ends when its last process leaves it. Without a container, it was a copy of ours. */
	bool lives = !is_foreign((void *)sandbox->root_mount, sandbox);
	struct home_search *search = &draft->search;
	struct draft *context = draft;

	__builtin_memset(search, 0, sizeof(*search));
	search->walk.mount = search->walk.top = lives ? sandbox->root_mount : own_root_mount;
	search->file_system = (__u64)file_system;
	bpf_loop(MAX_MOUNT_STEPS, seek_home, &context, 0);
	if (search->home || file_system == BPF_CORE_READ(root, d_sb)) {
		draft->mount = search->home;
		return IN_TREE;
	}
	__u32 magic = BPF_CORE_READ(file_system, s_magic);

	if (magic == PROC_MAGIC || magic == SYSFS_MAGIC)
		return magic == PROC_MAGIC ? IN_PROC : IN_SYS;
	if (magic != TMPFS_MAGIC && magic != RAMFS_MAGIC && magic != DEVPTS_MAGIC && magic != MQUEUE_MAGIC &&
	    magic != NSFS_MAGIC)
		return ELSEWHERE;
	if (is_own_user_namespace(BPF_CORE_READ(file_system, s_user_ns), sandbox))
		return IN_PRIVATE;
	struct mount *own = root_mount_of(bpf_get_current_task_btf());
	bool is_callers = BPF_CORE_READ(mount, mnt_ns) == BPF_CORE_READ(own, mnt_ns);

	return lives && !search->walk.mount && is_callers ? IN_PRIVATE : ELSEWHERE;
}
