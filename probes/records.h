/* All that the probes share with user space. observer/capture/records.py mirrors it, and a test compares the two. */
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef short __s16;
typedef int __s32;
typedef long long __s64;

#define MAX_SYSCALLS 512
#define EXTRA_CALLS_BASE 490 /* for i386's socket calls and ARM's private calls */
#define ARM_NR_BASE 0x0f0000
#define WATCHED_BYTES 64
#define CONTAINER_ID_BYTES 64
#define MAX_BLOB_BYTES 4096

/* Consoles, serial lines, /dev/tty, /dev/ptmx and pseudo-terminals, by the major part of a kernel device number. */
#define IS_TERMINAL(rdev) ((rdev) >> 20 == 4 || (rdev) >> 20 == 5 || ((rdev) >> 20) - 136 < 8)

/* What the probes do when a system call returns. */
enum op {
	OP_NONE,
	OP_OPEN,
	OP_CHANGE,
	OP_EXEC,
	OP_STAT,
	OP_FLOCK,
	OP_FCNTL,
	OP_SYNC,
	OP_READ,
	OP_WRITE,
	OP_CONNECT,
	OP_BIND,
	OP_LISTEN,
	OP_ACCEPT,
	OP_NEW_FD,
	OP_CLONE,
	OP_WAIT,
	OP_WAITID,
	OP_KILL,
	OP_SET_ID,
	OP_PRIVILEGED,
	OP_SOCKETCALL,
	OP_MMAP,
	OP_IOCTL,
	OP_CLOSE,
	OP_SIGACTION,
};

/* Where a call keeps its data, for OP_OPEN and OP_CLONE its flags, or for OP_PRIVILEGED what it mounts. */
enum form {
	FORM_PLAIN,
	FORM_ADDRESSED,
	FORM_VECTOR,
	FORM_MESSAGE,
	FORM_MESSAGES,
	FORM_HIDDEN,
	FORM_INDIRECT,
	FORM_MOUNT,
	FORM_FILE_SYSTEM,
};

/* Two more argument positions, with fixed values, for calls that lack a real one. */
enum position { ARG_ZERO = 6, ARG_CWD = 7 };

/* One system call: fd, path and flags are argument positions. */
struct call_spec {
	__u8 op;
	__u8 form;
	__u8 fd;
	__u8 path;
	__u8 new_fd;
	__u8 new_path;
	__u8 flags;
	__u8 traced;
};

struct settings {
	__u64 parent_cgroup; /* containers count only below it; 0: anywhere */
	__u64 ring_bytes;
	__u32 output_bytes; /* per step; 0: no output is captured */
	__u32 find_containers;
	char only_container[CONTAINER_ID_BYTES];  /* empty: any */
	struct call_spec calls[2 * MAX_SYSCALLS]; /* native, then 32-bit */
};

enum command {
	COMMAND_HELLO,
	COMMAND_ADD,
	COMMAND_ADOPT,
	COMMAND_MUTE,
	COMMAND_CREDIT,
	COMMAND_SHED,
	COMMAND_MARK,
	COMMAND_LOSE,
	COMMAND_NOTE_LATE,
	COMMAND_LOOK_INSIDE
};

/* A record of this rank is dropped once its sandbox's backlog exceeds this many times the ring's free space. */
enum rank { MINOR = 1, MAJOR = 4 };

/* Keyed by the id of the sandbox's cgroup. */
struct sandbox {
	__u64 backlog; /* bytes in the ring */
	__u64 lost;
	__u64 root;	      /* dentry */
	__u64 user_namespace; /* pointer */
	__u64 late_before;    /* tasks that started before this boot time are adopted; 0: none are */
	__u32 processes;      /* numbers given out */
	__u32 steps;
	__u32 alive; /* processes */
	__u32 marks;
	__u32 changes; /* of files and of phase: each ends the folding of opens */
	__u32 pid_level;
	__u32 shed; /* records up to this rank are dropped, since user space is too far behind */
	__u16 muted;
	__u16 is_container;
	char container[CONTAINER_ID_BYTES];
	__u64 root_mount;      /* pointer */
	__u64 mount_namespace; /* id */
	__u32 hook_parent;     /* the tgid of the first process, if set-up ran a program inside the container's root */
	__u32 holds_engine;    /* it is muted, and the containers inside it are sandboxes of their own */
};

/* How often a table that all sandboxes share had no room. */
struct overflows {
	__u64 traffic;
};

struct identity {
	__u64 sandbox;
	__u32 process;
	__u32 pid;
	__u32 step;
	__u32 pad;
};

struct traffic_key {
	__u64 sandbox;
	__u64 socket;
};

struct traffic {
	struct identity first_user;
	__u64 sent;
	__u64 received;
};

struct file_id {
	__u64 inode;
	__u32 device;
	__u32 rdev;
	__u32 links; /* 2 stands for any number that overlayfs does not tell */
	__u32 flags; /* O_* */
	__u32 fmode; /* FMODE_* */
	__u32 mode;  /* S_IF* */
};

/* The start of a thread's state, which user space reads when a recording ends before the thread. */
struct tally {
	__u32 calls[MAX_SYSCALLS];
	__u32 errors[MAX_SYSCALLS];
	struct file_id repeated;
	__u64 repeats;
	__u32 first_call; /* 0, or MAX_SYSCALLS while the counts are of 32-bit calls */
	__u32 pad;
};

/* A record is a header, the body for its kind, then the blobs that the body's comment lists. */
enum kind {
	KIND_OPEN,
	KIND_REPEAT,
	KIND_CALL,
	KIND_STEP,
	KIND_FORK,
	KIND_TEXT,
	KIND_EXEC,
	KIND_EXIT,
	KIND_COUNTS,
	KIND_CREDENTIALS,
	KIND_SIGNAL,
	KIND_OOM,
	KIND_LEFT_CGROUP,
	KIND_SOCKET,
	KIND_PAYLOAD,
	KIND_STREAM,
	KIND_OUTPUT,
	KIND_DESCRIPTORS,
	KIND_SYSCALL,
	KIND_BLIND,
	KIND_USER,
	KIND_FAILED_OPEN,
	KIND_MOUNT,
	KIND_RING_REQUEST,
	KIND_RING_RESULT,
	KIND_SHELL_INPUT,
	KIND_SHELL_COMPLAINT,
	KIND_REFUSED_FORK,
	KIND_PARTIAL_READ,
};

struct header {
	__u64 sandbox;
	__u64 time; /* boot clock */
	__u32 size; /* of the whole record */
	__u32 process;
	__u32 pid;
	__u32 step;
	__u16 kind;
	__u16 call; /* an index of settings.calls */
	__u32 error;
};

enum blob_state { BLOB_WHOLE, BLOB_CUT, BLOB_UNKNOWN, BLOB_ANONYMOUS, BLOB_VIEW };

/* Followed by `size` bytes, unpadded. A "name" is two blobs: a directory's path and the caller's string. */
struct blob {
	__u32 size;
	__u16 state;
	__u16 skip; /* leading bytes of a string, such as /proc/self/fd/3, that the directory stands for */
};

#define NO_MOUNT 0xffffffff

/* A blob of the state BLOB_VIEW comes before a name that must be resolved in a view: see views.h. */
struct view_blob {
	__u64 view;
	__u32 mount; /* that the name starts on. NO_MOUNT: one of the sandbox's own */
	__u32 pad;
};

/*
 * One mount of a view. Blobs: the path of what is mounted, and the path that it covers. The last has NO_MOUNT as its
 * parent, and only the path of the process's root. Like all paths, these are the sandbox's, not the view's.
 */
struct mount_record {
	__u64 view;
	__u32 id;
	__u32 parent;
};

/* Blobs: path or, for KIND_FAILED_OPEN, a name. That kind has only the flags of `file`. */
struct open_record {
	struct file_id file;
};

struct repeat_record {
	struct file_id file;
	__u64 count;
};

struct partial_read_record {
	__u64 inode;
	__u64 device;
	__u64 bytes;
	__u64 size;
};

/* The operations of io_uring that are followed, with the kernel's numbers. */
enum ring_op {
	RING_WRITEV = 2,
	RING_WRITE_FIXED = 5,
	RING_CONNECT = 16,
	RING_FALLOCATE,
	RING_OPENAT,
	RING_WRITE = 23,
	RING_OPENAT2 = 28,
	RING_RENAMEAT = 35,
	RING_UNLINKAT,
	RING_MKDIRAT,
	RING_SYMLINKAT,
	RING_LINKAT,
	RING_FTRUNCATE = 55,
};

/*
 * KIND_CALL: a call that user space interprets. Blobs: a name for each path that the call has, then for a mount the
 * file system's type and the source.
 * KIND_RING_REQUEST: the header's `call` is a ring_op, args[0] its flags or length, and `detail` identifies it.
 * Blobs: its names.
 * KIND_RING_RESULT: has the same `detail`. Blobs: the file's path, then where each name would start from now.
 */
struct call_record {
	struct file_id file; /* of the descriptor, for locks and writes */
	__u64 args[6];
	__s64 result;
	__u64 detail;		  /* what the call passed by pointer: clone flags, a lock's type, a pid */
	__u32 own_user_namespace; /* for OP_PRIVILEGED and OP_CLONE */
	__u32 streams;		  /* for OP_CHANGE: a bit for each of descriptors 0 to 2 that is only a stream */
};

/* Blobs, unless late: the path of each stream. */
struct step_record {
	struct file_id streams[3];
	__u64 start;
	__u32 sandbox_pid;
	__u32 late;
};

struct fork_record {
	__u64 start;
	__u32 sandbox_pid;
	__u32 parent;
};

/* A piece of the arguments of the exec that follows, or of a step's environment. Blobs: the piece. */
struct text_record {
	__u32 is_environment;
	__u32 offset;
};

struct ids {
	__u32 uid, euid, suid, gid, egid, sgid;
};

/*
 * Blobs: the path of what the kernel loaded, cwd, and the name that the caller gave. If that was an emulator, the
 * emulated program follows: its path or, where `file` is empty, its name.
 */
struct exec_record {
	struct file_id file;
	struct ids ids;
	__u32 argv_bytes;
	__u32 is_script;
	__u32 added_arguments; /* by binfmt_misc, before those of an emulated program. 0: it is not emulated */
	__u32 pad;
};

struct exit_record {
	__u64 cpu;
	__u64 peak_pages;
	__u32 status;
	__u32 heir; /* the process that takes over its children */
};

/* KIND_COUNTS has no body, and one blob of these. */
struct count {
	__u32 call;
	__u32 calls;
	__u32 errors;
};

struct credentials_record {
	struct ids before;
	struct ids after;
	__u32 own_user_namespace;
	__u32 pad;
};

struct signal_record {
	__u32 signal;
	__u32 target;
	__u32 is_explicit;
	__u32 pad;
};

struct address {
	__u8 ip[16]; /* IPv4 is mapped */
	__u16 port;
	__u16 is_set;
};

/*
 * KIND_SOCKET: `op` is the call's, or OP_NONE for a connect's late outcome. Blobs, for a Unix socket: the
 * caller's sockaddr, where its path starts (as for a name), and the sockaddr of the peer or, without one, of the socket
 * itself. KIND_PAYLOAD: `op` is OP_READ or OP_WRITE. Blobs: the start of the data, in pieces.
 */
struct socket_record {
	__u64 inode;
	struct address local;
	struct address remote;
	__u16 family;
	__u16 type;
	__u16 protocol;
	__u16 op;
};

enum activity { ACTIVITY_READ = 1, ACTIVITY_WROTE, ACTIVITY_END_OF_INPUT, ACTIVITY_BROKEN };

/* Also the body of KIND_OUTPUT, with blobs: the data, in pieces. */
struct stream_record {
	__u32 fd;
	__u32 activity;
	__u64 bytes;
};

/* KIND_SHELL_INPUT. Blobs: the data, in pieces. KIND_SHELL_COMPLAINT has no body, and one blob of text. */
struct input_record {
	__u32 is_terminal;
	__u32 bytes;
};

/* Indexes are S_IFMT >> 12, which leaves this one free. */
#define TERMINAL_GROUP 3

/* Blobs: the path of the newest descriptor of the largest group. */
struct descriptors_record {
	__u32 groups[16];
};

struct syscall_record {
	__s64 result;
	__u64 duration;
};

enum blindness { BLIND_IO_URING, BLIND_ABI, BLIND_SOCKET_FAMILY, BLIND_FIRST_PROCESS };

struct blind_record {
	__u32 reason;
	__u32 detail; /* the address family, or the opcode with the S_IFMT of its descriptor's file */
};

struct user_number {
	char name[16]; /* empty: unused */
	__s64 value;
};

/* Written only by users' probes, through observer/capture/user_probes/include/observer.h. */
struct user_record {
	char name[32];
	struct user_number numbers[4];
	char text[192];
};
