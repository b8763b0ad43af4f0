/* Files and their paths, taken from the kernel's own objects. */
#pragma once
#include "mounts.h"

#define NULL_DEVICE (1 << 20 | 3)

static __always_inline struct file *file_at(__u64 fd)
{
	struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
	struct file *file = NULL;
	__u32 index = fd;

	if (index < table->max_fds)
		read_kernel(&file, sizeof(file), table->fd + index);
	return file;
}

SHARED int identify(struct file_id *id, __u64 file_address)
{
	struct file *file = (void *)file_address;
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if (!id)
		return 0;
	struct super_block *file_system = BPF_CORE_READ(inode, i_sb);

	id->inode = BPF_CORE_READ(inode, i_ino);
	id->device = BPF_CORE_READ(file_system, s_dev);
	id->mode = BPF_CORE_READ(inode, i_mode);
	id->rdev = (id->mode & S_IFMT) == S_IFCHR ? BPF_CORE_READ(inode, i_rdev) : 0;
	id->links = BPF_CORE_READ(inode, i_nlink);
	/* overlayfs gives each name of an image's hard link an inode with one link, and leaves only those unhashed. */
	if (id->links == 1 && !BPF_CORE_READ(inode, i_hash.pprev) &&
	    BPF_CORE_READ(file_system, s_magic) == OVERLAY_MAGIC)
		id->links = 2;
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

#define PREPEND(draft, text, size)                                                                                     \
	({                                                                                                             \
		__u64 start = (draft)->path_start - (size);                                                            \
		barrier_var(start);                                                                                    \
		if (start < PATH_MAX) {                                                                                \
			__builtin_memcpy(&(draft)->path[start], text, size);                                           \
			(draft)->path_start = start;                                                                   \
		} else {                                                                                               \
			(draft)->path_state = BLOB_CUT;                                                                \
		}                                                                                                      \
	})

/* Names a private file system, as in "/private:5f3a09c1". Device numbers are reused, so a random number is mixed in. */
static __always_inline void prepend_private_name(struct draft *draft)
{
	struct dentry *root = (void *)draft->root;
	__u32 id = BPF_CORE_READ(root, d_sb, s_dev) ^ BPF_CORE_READ(root, d_inode, i_generation);

	for (int i = 0; i < 8; i++, id >>= 4) {
		__u32 value = id & 15;

		/* 'a' is 39 places after what would follow '9'. A branch here would multiply the verifier's work. */
		draft->prefix[PREFIX_BYTES - 1 - i] = '0' + value + 39 * ((value + 6) >> 4);
	}
	draft->path_state = BLOB_ANONYMOUS;
	PREPEND(draft, &draft->prefix[PREFIX_BYTES - 8], 8);
	PREPEND(draft, "/private:", sizeof("/private:") - 1);
}

/* A pipe, a socket, a terminal or /dev/null. */
static __always_inline bool is_plain_stream(struct inode *inode)
{
	__u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT, rdev = type == S_IFCHR ? BPF_CORE_READ(inode, i_rdev) : 0;

	return type == S_IFIFO || type == S_IFSOCK || rdev == NULL_DEVICE || IS_TERMINAL(rdev);
}

/* Whether a file from outside the sandbox is only a stream, which /dev/stdin and its like lead to. */
static __always_inline bool is_stream(struct inode *inode)
{
	struct thread *thread = thread_of(bpf_get_current_task_btf());

	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFREG)
		return is_plain_stream(inode);
	for (int fd = 0; thread && fd < 3; fd++)
		if (thread->lineage.stream_inodes[fd] == (__u64)inode)
			return true;
	return false;
}

/* Leaves the path of draft->dentry on draft->mount at the end of draft->path. */
static __always_inline void build_path(struct draft *draft, struct sandbox *sandbox)
{
	struct dentry *dentry = (void *)draft->dentry;
	enum whereabouts whereabouts = is_foreign((void *)draft->mount, sandbox) ? locate(draft, sandbox) : IN_TREE;
	struct draft *context = draft;

	draft->root = sandbox->root;
	draft->mount_root = top_of(draft->mount);
	if (whereabouts != IN_TREE && whereabouts != ELSEWHERE) {
		draft->root = (__u64)BPF_CORE_READ(dentry, d_sb, s_root);
		draft->mount_root = 0;
	}
	/* The state stays anonymous only if the first dentry has no parent, as for a pipe or a memfd. */
	draft->path_state = BLOB_ANONYMOUS;
	bpf_loop(PATH_MAX, climb, &context, 0);
	if (draft->path_state == BLOB_WHOLE) {
		if (whereabouts == IN_PROC)
			PREPEND(draft, "/proc", sizeof("/proc") - 1);
		else if (whereabouts == IN_SYS)
			PREPEND(draft, "/sys", sizeof("/sys") - 1);
		else if (whereabouts == IN_PRIVATE)
			prepend_private_name(draft);
		else if (whereabouts == ELSEWHERE)
			draft->path_state = BLOB_UNKNOWN;
	}
	/* A step's own record keeps the outside path of each stream. */
	if (draft->path_state == BLOB_UNKNOWN && draft->header.kind != KIND_STEP &&
	    is_stream(BPF_CORE_READ(dentry, d_inode)))
		draft->path_state = BLOB_ANONYMOUS;
}

/* Adds the path that a file has in the sandbox, whichever mount it was reached through. The root is the empty path. */
SHARED int add_path(struct draft *draft, __u64 mount, __u64 dentry)
{
	if (!draft)
		return 0;
	struct sandbox *sandbox = observed(draft->header.sandbox);

	draft->mount = mount;
	draft->dentry = dentry;
	draft->path_start = PATH_MAX;
	draft->path_state = BLOB_UNKNOWN;
	if (sandbox && dentry)
		build_path(draft, sandbox);

	struct blob *blob = open_blob(draft);
	__u64 start = draft->path_start, size = PATH_MAX - start;

	barrier_var(size);
	if (!blob || start > PATH_MAX || size > PATH_MAX)
		return 0;
	bpf_probe_read_kernel(blob + 1, size, &draft->path[start]);
	close_blob(draft, blob, size, draft->path_state);
	return 0;
}

static __always_inline void add_kernel_path(struct draft *draft, struct path *path)
{
	if (path)
		add_path(draft, (__u64)MOUNT_OF(BPF_CORE_READ(path, mnt)), (__u64)BPF_CORE_READ(path, dentry));
	else
		add_path(draft, 0, 0);
}

static __always_inline struct path *path_of_file(struct file *file)
{
	return file ? (void *)file + bpf_core_field_offset(struct file, f_path) : NULL;
}

static __always_inline void add_file_path(struct draft *draft, struct file *file)
{
	add_kernel_path(draft, path_of_file(file));
}

#define TASK_PATH(member)                                                                                              \
	((struct path *)((__u64)BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), fs) +                      \
			 bpf_core_field_offset(struct fs_struct, member)))

#define ADD_TASK_PATH(draft, member) add_kernel_path(draft, TASK_PATH(member))
