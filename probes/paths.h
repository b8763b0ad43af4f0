/* Files and their paths, taken from the kernel's own objects. */
#pragma once
#include "emit.h"

static __always_inline struct file *file_at(__u64 fd)
{
	struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
	struct file *file = NULL;
	__u32 index = fd;

	if (index < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(file), table->fd + index);
	return file;
}

SHARED int identify(struct file_id *id, __u64 file_address)
{
	struct file *file = (void *)file_address;
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if (!id)
		return 0;
	id->inode = BPF_CORE_READ(inode, i_ino);
	id->device = BPF_CORE_READ(inode, i_sb, s_dev);
	id->mode = BPF_CORE_READ(inode, i_mode);
	id->rdev = (id->mode & S_IFMT) == S_IFCHR ? BPF_CORE_READ(inode, i_rdev) : 0;
	id->links = BPF_CORE_READ(inode, i_nlink);
	id->flags = BPF_CORE_READ(file, f_flags);
	id->fmode = BPF_CORE_READ(file, f_mode);
	return 0;
}

static __always_inline bool prepend_name(struct draft *draft, struct dentry *dentry)
{
	__u64 length = BPF_CORE_READ(dentry, d_name.len);
	__u64 start = draft->path_start - length - 1;

	barrier_var(start);
	if (length > NAME_MAX || start >= PATH_MAX)
		return false;
	draft->path[start] = '/';
	bpf_probe_read_kernel(&draft->path[start + 1], length, BPF_CORE_READ(dentry, d_name.name));
	draft->path_start = start;
	return true;
}

/* One step towards the sandbox's root, which is not the task's own after a chroot. */
static long climb(__u32 index, struct draft **context)
{
	struct draft *draft = *context;
	struct dentry *dentry = (void *)draft->dentry;

	if (draft->dentry == draft->root) {
		draft->path_state = BLOB_WHOLE;
		return 1;
	}
	if (draft->dentry == draft->mount_root) {
		struct mount *mount = (void *)draft->mount;
		struct mount *parent = BPF_CORE_READ(mount, mnt_parent);

		if (parent == mount) {
			draft->path_state = BLOB_UNKNOWN;
			return 1;
		}
		draft->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		draft->mount = (__u64)parent;
		draft->mount_root = (__u64)BPF_CORE_READ(parent, mnt.mnt_root);
		return 0;
	}
	if (!prepend_name(draft, dentry))
		return 1;
	draft->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
	if (draft->dentry == (__u64)dentry) {
		draft->path_state = draft->path_state == BLOB_ANONYMOUS ? BLOB_ANONYMOUS : BLOB_UNKNOWN;
		return 1;
	}
	draft->path_state = BLOB_CUT;
	return 0;
}

/* Adds the path of a `struct path`. The root is the empty path. */
SHARED int add_path(struct draft *draft, __u64 path_address)
{
	struct path *path = (void *)path_address;

	if (!draft)
		return 0;
	struct sandbox *sandbox = observed(draft->header.sandbox);
	struct vfsmount *mount = BPF_CORE_READ(path, mnt);
	struct draft *context = draft;

	draft->dentry = (__u64)BPF_CORE_READ(path, dentry);
	draft->path_start = PATH_MAX;
	draft->path_state = BLOB_UNKNOWN;
	if (sandbox && draft->dentry) {
		draft->root = sandbox->root;
		draft->mount = (__u64)mount - bpf_core_field_offset(struct mount, mnt);
		draft->mount_root = (__u64)BPF_CORE_READ(mount, mnt_root);
		/* It stays so only if the first dentry has no parent, as for a pipe or a memfd. */
		draft->path_state = BLOB_ANONYMOUS;
		bpf_loop(PATH_MAX, climb, &context, 0);
	}

	struct blob *blob = open_blob(draft);
	__u64 start = draft->path_start, size = PATH_MAX - start;

	barrier_var(size);
	if (!blob || start > PATH_MAX || size > PATH_MAX)
		return 0;
	bpf_probe_read_kernel(blob + 1, size, &draft->path[start]);
	close_blob(draft, blob, size, draft->path_state);
	return 0;
}

static __always_inline void add_file_path(struct draft *draft, struct file *file)
{
	add_path(draft, file ? (__u64)file + bpf_core_field_offset(struct file, f_path) : 0);
}

#define ADD_TASK_PATH(draft, member)                                                                                   \
	add_path(draft, (__u64)BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), fs) +                       \
				bpf_core_field_offset(struct fs_struct, member))
