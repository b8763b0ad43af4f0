/* The few kernel types and constants that the probes use. CO-RE finds each field's real place at load time. */
#pragma once
#include "records.h"

typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef _Bool bool;
#define true 1
#define false 0

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

enum { BPF_MAP_TYPE_HASH = 1, BPF_MAP_TYPE_PERCPU_ARRAY = 6, BPF_MAP_TYPE_LRU_HASH = 9, BPF_MAP_TYPE_LPM_TRIE = 11 };
enum { BPF_MAP_TYPE_RINGBUF = 27, BPF_MAP_TYPE_TASK_STORAGE = 29 };
enum { BPF_ANY = 0, BPF_NOEXIST = 1, BPF_F_NO_PREALLOC = 1, BPF_LOCAL_STORAGE_GET_F_CREATE = 1 };
enum { BPF_RB_NO_WAKEUP = 1, BPF_RB_FORCE_WAKEUP = 2, BPF_RB_AVAIL_DATA = 0 };

enum { EPERM = 1, EINTR = 4, EBADF = 9, EAGAIN = 11, EXDEV = 18, EINVAL = 22, EMFILE = 24, ESPIPE = 29, EPIPE = 32 };
enum { EADDRINUSE = 98 };
enum { ENOSYS = 38, EOPNOTSUPP = 95, EISCONN = 106, EALREADY = 114, EINPROGRESS = 115, ECANCELED = 125 };
enum { ERESTARTSYS = 512, MAX_ERRNO = 4095 };
enum { S_IFMT = 0170000, S_IFIFO = 0010000, S_IFCHR = 0020000, S_IFREG = 0100000, S_IFSOCK = 0140000 };
enum { O_ACCMODE = 3, O_WRONLY = 1, O_CREAT = 0100, O_TRUNC = 01000, AT_FDCWD = -100 };
enum { AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10, AF_NETLINK = 16, AF_ALG = 38, SOCK_STREAM = 1 };
enum { TCP_ESTABLISHED = 1, TCP_SYN_SENT = 2, TCP_CLOSE = 7 };
enum { PATH_MAX = 4096, NAME_MAX = 255 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	unsigned long bp, bx, r10, r9, r8, cx, dx, si, di, orig_ax;
};
struct thread_info {
	__u32 status;
};
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
	__u64 regs[31];
	__u64 orig_x0;
	__s32 syscallno;
};
struct thread_info {
	unsigned long flags;
};
#else
#error "the probes build for x86-64 and arm64"
#endif

struct qstr {
	__u32 len;
	const unsigned char *name;
};
struct list_head {
	struct list_head *next;
};
struct hlist_node {
	struct hlist_node **pprev;
};
struct super_block {
	__u32 s_dev;
	unsigned long s_magic;
	struct dentry *s_root;
	struct user_namespace *s_user_ns;
};
struct inode {
	long long i_size;
	__u16 i_mode;
	struct super_block *i_sb;
	unsigned long i_ino;
	unsigned int i_nlink;
	__u32 i_rdev;
	__u32 i_generation;
	struct hlist_node i_hash;
};
struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
};
struct vfsmount {
	struct dentry *mnt_root;
	struct super_block *mnt_sb;
};
struct ns_common {
	__u64 ns_id; /* since Linux 6.18 */
};
struct mnt_namespace {
	struct ns_common ns;
	__u64 seq; /* until Linux 6.18 */
	__u64 event;
};
struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	struct list_head mnt_mounts, mnt_child;
	struct mnt_namespace *mnt_ns;
	int mnt_id;
};
struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};
struct file {
	struct path f_path;
	struct inode *f_inode;
	unsigned int f_flags;
	unsigned int f_mode;
	void *private_data;
};
struct ktermios {
	unsigned int c_lflag;
};
struct tty_struct {
	struct ktermios termios;
};
struct tty_file_private {
	struct tty_struct *tty;
};
struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};
struct files_struct {
	struct fdtable *fdt;
	unsigned int next_fd;
};
struct fs_struct {
	struct path root;
	struct path pwd;
};

struct kernfs_node {
	const char *name;
	__u64 id;
};
struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};
struct cgroup_root {
	int hierarchy_id;
};
struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};
struct css_set {
	struct cgroup *dfl_cgrp;
	int nr_tasks;
};

struct uid_gid_extent {
	__u32 first, lower_first, count;
};
struct uid_gid_map {
	__u32 nr_extents;
	struct uid_gid_extent extent[5];
};
struct user_namespace {
	struct uid_gid_map uid_map;
	struct uid_gid_map gid_map;
	struct user_namespace *parent;
	int level;
	struct binfmt_misc *binfmt_misc; /* since Linux 6.7 */
};
typedef struct {
	__u32 val;
} kuid_t;
typedef struct {
	__u32 val;
} kgid_t;
struct cred {
	kuid_t uid, suid, euid;
	kgid_t gid, sgid, egid;
	struct user_namespace *user_ns;
};

struct pid_namespace {
	struct task_struct *child_reaper;
};
struct upid {
	int nr;
	struct pid_namespace *ns;
};
struct pid {
	unsigned int level;
	struct upid numbers[1];
};
struct percpu_counter {
	__s64 count;
};
struct mm_struct {
	unsigned long arg_start, arg_end, env_start, env_end;
	unsigned long hiwater_rss;
	struct file *exe_file;
	struct percpu_counter rss_stat[4]; /* since Linux 6.2 */
};
struct signal_struct {
	int group_exit_code;
	unsigned int flags;
	unsigned int is_child_subreaper : 1;
	unsigned long maxrss;
};
struct sched_entity {
	__u64 sum_exec_runtime;
};
struct task_struct {
	struct thread_info thread_info;
	struct sched_entity se;
	struct mm_struct *mm;
	int exit_code;
	int pid;
	int tgid;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	__u64 start_boottime;
	const struct cred *cred;
	struct fs_struct *fs;
	struct files_struct *files;
	struct signal_struct *signal;
	struct css_set *cgroups;
	struct bpf_local_storage *bpf_storage;
};
struct linux_binprm {
	unsigned int have_execfd : 1;
	struct file *file;
	const char *filename;
	const char *interp;
	unsigned int interp_flags;
	int execfd;
};

struct in6_addr {
	__u8 bytes[16];
};
struct sock_common {
	__be32 skc_daddr, skc_rcv_saddr;
	__be16 skc_dport;
	__u16 skc_num;
	unsigned short skc_family;
	volatile unsigned char skc_state;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};
struct sock {
	struct sock_common __sk_common;
	__u16 sk_type;
	__u16 sk_protocol;
	int sk_err;
};
struct socket {
	struct sock *sk;
};
struct sockaddr_un {
	unsigned short sun_family;
};
struct unix_address {
	int len;
	struct sockaddr_un name[];
};
struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

#pragma clang attribute pop

/*
 * Following the kernel's pointers is most of what the probes do. Since Linux 6.2 an address can
 * be cast and then loaded from, which is several times cheaper than the helper, and as safe. BPF_CORE_READ reads
 * through bpf_core_read, so that is redefined to take this way where it exists.
 */
extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym __weak;

enum special_kfunc_type { KF_bpf_rdonly_cast };

/*
 * Any kernel struct that starts with a 64-bit integer would do. The verifier treats what is loaded from it as a plain
 * number.
 */
struct __kernel_timespec {
	__s64 tv_sec;
};

static __always_inline long read_kernel(void *to, __u32 size, const void *from)
{
	if (!bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast) || size > 8 || size & (size - 1))
		return bpf_probe_read_kernel(to, size, from);
	const void *bytes = bpf_rdonly_cast(from, bpf_core_type_id_kernel(struct __kernel_timespec));

	if (size == 8)
		*(__u64 *)to = *(const __u64 *)bytes;
	else if (size == 4)
		*(__u32 *)to = *(const __u32 *)bytes;
	else if (size == 2)
		*(__u16 *)to = *(const __u16 *)bytes;
	else
		*(__u8 *)to = *(const __u8 *)bytes;
	return 0;
}

#undef bpf_core_read
#define bpf_core_read(to, size, from) read_kernel(to, size, (const void *)__builtin_preserve_access_index(from))
