/* Settings, maps, and what the probes remember of each sandbox, process and thread. */
#pragma once
#include "kernel.h"

#define MAP(name, map_type, entries, key_type, value_type, flags)                                                      \
	struct {                                                                                                       \
		__uint(type, map_type);                                                                                \
		__uint(max_entries, entries);                                                                          \
		__uint(map_flags, flags);                                                                              \
		__type(key, key_type);                                                                                 \
		__type(value, value_type);                                                                             \
	} name SEC(".maps")

/* The verifier checks a global function once, not at each call. It cannot assume that pointer arguments are set. */
#define SHARED __noinline

const volatile struct settings settings SEC(".rodata.settings");

#define MAX_CGROUP_LEVELS 64
__u64 own_cgroups[MAX_CGROUP_LEVELS]; /* the observer's cgroup and its ancestors, by level */
__u64 own_start;		      /* boot time */
__u64 own_root_mount;
__u64 own_pid_namespace;
__u32 own_pid_level;
__u32 late_sandboxes;
/* Set for each cgroup inside a sandbox that was attached late, by the low bits of its id. */
#define LATE_SLOTS 16384
__u8 late_cgroups[LATE_SLOTS];

/* The system call that is returning. */
struct call {
	__u64 args[8];
	__s64 result;
	struct call_spec spec;
	__u32 id;
	__u32 error;
};

/* What one read or write carried: `length` bytes at `data`, or that many iovecs. */
struct message {
	__u64 data;
	__u64 length;
	__u64 limit;
	__u64 address;
	__u32 address_size;
	__u32 is_vector;
};

/* What a thread inherits. */
struct lineage {
	struct identity who;
	struct ids ids;
	__u64 stream_inodes[3]; /* the step's, as pointers */
	__u64 stream_numbers[3];
	__u32 next_fd_alarm;
	__u32 is_shell;
};

#define TYPED_BYTES 128

/* What a shell has read of its next line. */
struct typing {
	__u64 input; /* the inode, as a pointer. 0: the thread is no shell that takes commands from its input */
	__u32 size;
	__u32 total;
	char text[TYPED_BYTES];
};

/* How much a thread has read of the file that it opened last. */
struct reading {
	__u64 bytes;
	__u64 size; /* 0: no file is followed */
	__u32 fd;
};

struct thread {
	struct tally tally;
	struct lineage lineage;
	struct call call;
	struct message message;
	struct typing typing;
	struct reading reading;
	struct socket_record socket;
	struct address dialed; /* where the TCP stack sent a SYN during this call */
	__u64 last_dentry;
	__u64 entered;
	__u32 last_changes;
	__u32 closing_checked_at; /* the alarm, so that it happens once for each doubling */
	__u32 closes;		  /* since the thread last made a descriptor */
	__u16 complaints;
	__u8 may_be_ending;
	__u8 last_activity;
	__u8 activities;
	__u8 stream_ends;
	__u8 muted;
};

_Static_assert(__builtin_offsetof(struct thread, lineage.who) == sizeof(struct tally), "user space reads it there");

struct process {
	struct identity who;
	__u64 cpu;
	__u64 peak_before_exec; /* pages */
	__u32 threads;
};

_Static_assert(__builtin_offsetof(struct process, who) == 0, "users' probes read it there");

enum purpose {
	SEEN_WRITE,
	SEEN_SEND,
	SEEN_PAYLOAD,
	SEEN_CONNECT,
	SEEN_DNS,
	SEEN_FD_LIMIT,
	SEEN_BLIND,
	SEEN_OUTPUT,
	SEEN_VIEW,
	SEEN_REFUSED_FORK,
};

struct seen_key {
	__u64 sandbox;
	__u64 object;
	__u32 process;
	struct address address;
	__u64 purpose;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

MAP(sandboxes, BPF_MAP_TYPE_HASH, 4096, __u64, struct sandbox, 0);
/* A task is "tagged", and so observed, if it has an entry here. */
MAP(threads, BPF_MAP_TYPE_TASK_STORAGE, 0, int, struct thread, BPF_F_NO_PREALLOC);
/* By tgid, which survives an exec from a second thread. */
MAP(processes, BPF_MAP_TYPE_HASH, 65536, __u32, struct process, 0);
/* What was reported already. An eviction only repeats a report. */
MAP(seen, BPF_MAP_TYPE_LRU_HASH, 32768, struct seen_key, __u64, 0);

struct overflows overflows SEC(".data.overflows");

/* A tracepoint's argument as a plain number, which the verifier lets a SHARED function take. */
static __always_inline __u64 plain_argument(__u64 *ctx, int index)
{
	__u64 value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), ctx + index);
	return value;
}

static __always_inline struct thread *thread_of(struct task_struct *task)
{
	/* Most tasks have no storage at all, and this load is far cheaper than the helper. */
	if (!task->bpf_storage)
		return NULL;
	return bpf_task_storage_get(&threads, task, NULL, 0);
}

static __always_inline struct process *process_of(struct task_struct *task)
{
	__u32 tgid = BPF_CORE_READ(task, tgid);

	return bpf_map_lookup_elem(&processes, &tgid);
}

/* NULL once the sandbox is muted. */
static __always_inline struct sandbox *observed(__u64 id)
{
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &id);

	return sandbox && !sandbox->muted ? sandbox : NULL;
}

/* Spreads every bit of a number over all of them, for building a hash. */
static __always_inline __u64 scramble(__u64 number)
{
	number *= 0x9e3779b97f4a7c15;
	return number ^ number >> 32;
}

/* Remembers `token` for `key`, and tells whether that is a change. */
static __always_inline bool is_news(struct seen_key *key, __u64 token)
{
	__u64 *known = bpf_map_lookup_elem(&seen, key);

	if (known && *known == token)
		return false;
	bpf_map_update_elem(&seen, key, &token, BPF_ANY);
	return true;
}
