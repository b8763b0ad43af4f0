/* Building records, and sharing the ring fairly. */
#pragma once
#include "state.h"

#define DRAFT_BYTES (5 * PATH_MAX)

#define PREFIX_BYTES 128

struct mount_walk {
	__u64 top, mount;
	__u64 leaving; /* all that is below `mount` has been visited */
};

struct home_search {
	struct mount_walk walk;
	__u64 file_system, ancestor, home;
	__u32 height, home_height;
};

/* What an exec runs: for a script its interpreter, and under an emulator what that emulates. */
struct program {
	__u64 file;	       /* 0: the emulator opens it by its path */
	__u64 arguments;       /* these three point into the new process's memory */
	__u64 path, base_name; /* only under an emulator */
	__u32 added_arguments;
	__u32 is_script;
};

/* A record with blobs, under construction. */
struct draft {
	struct header header;
	__u8 rest[DRAFT_BYTES];
	char path[PATH_MAX + NAME_MAX + 1]; /* filled from its end */
	__u64 dentry, mount, mount_root, root;
	__u32 path_start;
	__u32 path_state;
	struct program program;
	struct home_search search;
	struct mount_walk view_walk;
	__u64 view;		   /* 0: the caller is in the sandbox's mount namespace */
	char prefix[PREFIX_BYTES]; /* the start of a name. Its second half only pads comparisons */
	int start;		   /* of the last name: a descriptor, AT_FDCWD or one of START_* */
};

/* Each program has its own draft, since a program can interrupt another on its CPU, but never itself. */
enum drafter { FOR_SYSCALL, FOR_EXEC, FOR_EXIT, FOR_SUBMISSION, FOR_COMPLETION, DRAFTERS };

MAP(drafts, BPF_MAP_TYPE_PERCPU_ARRAY, DRAFTERS, __u32, struct draft, 0);

static __always_inline struct draft *draft_for(__u32 drafter)
{
	return bpf_map_lookup_elem(&drafts, &drafter);
}

static __always_inline void count_loss(struct sandbox *sandbox)
{
	__sync_fetch_and_add(&sandbox->lost, 1);
}

/*
 * User space polls a few times a second, since large batches cost it far less. It is woken for a record that makes it
 * look at the live sandbox: at the root of a new step, at who holds a port or a lock, or at what a step left behind.
 */
#define URGENT 0x80 /* added to a rank */

static __always_inline bool is_urgent(const struct header *header)
{
	return header->kind == KIND_STEP || header->error == EADDRINUSE ||
	       (header->kind == KIND_CALL && header->error == EAGAIN);
}

/*
 * A sandbox that floods alone loses minor records once the ring is half full, and major ones at four fifths.
 * However many flood, space stays free for a quiet one. observer.h repeats this rule for users' probes.
 */
static __always_inline bool submit(struct header *header, __u32 size, enum rank rank)
{
	struct sandbox *sandbox = observed(header->sandbox);
	__u64 used = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
	bool urgent = rank & URGENT || is_urgent(header) || used > settings.ring_bytes / 8;

	rank &= ~URGENT;
	if (!sandbox)
		return false;
	header->size = size;
	header->time = bpf_ktime_get_boot_ns();
	if (rank <= sandbox->shed || (__s64)sandbox->backlog > (__s64)(rank * (settings.ring_bytes - used)) ||
	    bpf_ringbuf_output(&ring, header, size, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP)) {
		count_loss(sandbox);
		return false;
	}
	__sync_fetch_and_add(&sandbox->backlog, size);
	return true;
}

static __always_inline struct header header_for(const struct identity *who, enum kind kind)
{
	return (struct header){
		.sandbox = who->sandbox, .process = who->process, .pid = who->pid, .step = who->step, .kind = kind};
}

/* Submits a record that has no blobs. */
#define EMIT(who, kind, rank, type, ...)                                                                               \
	({                                                                                                             \
		struct {                                                                                               \
			struct header header;                                                                          \
			struct type body;                                                                              \
		} record = {header_for(who, kind), {__VA_ARGS__}};                                                     \
		submit(&record.header, sizeof(record), rank);                                                          \
	})

static __always_inline void *begin(struct draft *draft, const struct identity *who, enum kind kind, __u32 body_size)
{
	draft->header = header_for(who, kind);
	draft->header.size = body_size; /* until it is submitted: the bytes used in `rest` */
	__builtin_memset(draft->rest, 0, body_size);
	return draft->rest;
}

static __always_inline void *begin_call(struct draft *draft, struct thread *thread, enum kind kind, __u32 body_size)
{
	void *body = begin(draft, &thread->lineage.who, kind, body_size);

	draft->header.call = thread->call.id;
	draft->header.error = thread->call.error;
	return body;
}

SHARED int finish(struct draft *draft, enum rank rank)
{
	if (!draft)
		return false;
	__u64 size = draft->header.size;

	if (size > DRAFT_BYTES)
		return false;
	return submit(&draft->header, sizeof(struct header) + size, rank);
}

/* Returns room for a blob of up to PATH_MAX bytes, which close_blob() then claims. Every record's blobs fit. */
static __always_inline struct blob *open_blob(struct draft *draft)
{
	__u64 used = draft->header.size;

	if (used > DRAFT_BYTES - PATH_MAX - sizeof(struct blob))
		return NULL;
	barrier_var(used);
	struct blob *blob = (void *)&draft->rest[used];

	*blob = (struct blob){};
	return blob;
}

static __always_inline void close_blob(struct draft *draft, struct blob *blob, __u32 size, enum blob_state state)
{
	blob->size = size;
	blob->state = state;
	draft->header.size += sizeof(*blob) + size;
}

enum space { KERNEL, USER };

SHARED int add_bytes(struct draft *draft, __u64 source, __u64 size, enum space space)
{
	struct blob *blob = draft ? open_blob(draft) : NULL;
	enum blob_state state = BLOB_WHOLE;

	if (!blob)
		return 0;
	if (size > PATH_MAX) {
		size = PATH_MAX;
		state = BLOB_CUT;
	}
	if (space == USER ? bpf_probe_read_user(blob + 1, size, (void *)source)
			  : bpf_probe_read_kernel(blob + 1, size, (void *)source))
		close_blob(draft, blob, 0, BLOB_UNKNOWN);
	else
		close_blob(draft, blob, size, state);
	return 0;
}

/* Says, once for each process and phase, that something happened which the probes cannot follow. */
static __always_inline void report_blindness(const struct identity *who, enum blindness reason, __u32 detail)
{
	struct sandbox *sandbox = observed(who->sandbox);
	struct seen_key key = {who->sandbox, (__u64)reason << 32 | detail, who->process, .purpose = SEEN_BLIND};

	if (sandbox && is_news(&key, sandbox->marks))
		EMIT(who, KIND_BLIND, MAJOR, blind_record, reason, detail);
}
