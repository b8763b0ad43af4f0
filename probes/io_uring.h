/*
 * Operations that go through io_uring. An open, a change or a write is reported when it is submitted and again when
 * it completes, so user space notices a completion that never comes. Any other operation is reported as a blind spot,
 * and user space knows which of those are harmless.
 */
#pragma once
#include "io_uring_types.h"
#include "names.h"
#include "sockets.h"

enum { REQUEST_FIXED_FILE = 1, REQUEST_SKIPS_COMPLETION = 64, RING_DEFERS_WORK = 1 << 13 };

/* What a completion needs to know of its submission. */
struct submission {
	struct identity who;
	struct address remote;
	int starts[2];
	__u32 names;
};

/* By the request's address. An eviction leaves a request without a result, which is a gap. */
MAP(submissions, BPF_MAP_TYPE_LRU_HASH, 16384, __u64, struct submission, 0);

/* Newer kernels wrap the pointer to a request's name in a struct of its own. The pointer stays first. */
#define NAME_OFFSET(type, member)                                                                                      \
	(bpf_core_field_exists(struct type, member) ? bpf_core_field_offset(struct type, member)                       \
						    : bpf_core_field_offset(struct type##___delayed, member))

/* A name's two parts: the descriptor that it starts from, and the offset in the request of the kernel's copy. */
#define NAME(type, fd, member)                                                                                         \
	((__u64)NAME_OFFSET(type, member) << 32 | (__u32)BPF_CORE_READ((struct type *)request, fd))

/* Puts the request's names in args[1] and args[2], and its flags in args[0]. Returns the number of names. */
static __always_inline int read_request(__u64 *args, struct io_kiocb *request, __u8 opcode)
{
	switch (opcode) {
	case RING_OPENAT:
	case RING_OPENAT2:
		args[0] = BPF_CORE_READ((struct io_open *)request, how.flags);
		args[1] = NAME(io_open, dfd, filename);
		return 1;
	case RING_UNLINKAT:
		args[0] = BPF_CORE_READ((struct io_unlink *)request, flags);
		args[1] = NAME(io_unlink, dfd, filename);
		return 1;
	case RING_MKDIRAT:
		args[1] = NAME(io_mkdir, dfd, filename);
		return 1;
	case RING_RENAMEAT:
		args[0] = BPF_CORE_READ((struct io_rename *)request, flags);
		args[1] = NAME(io_rename, old_dfd, oldpath);
		args[2] = NAME(io_rename, new_dfd, newpath);
		return 2;
	case RING_LINKAT:
		args[0] = BPF_CORE_READ((struct io_link *)request, flags);
		args[1] = NAME(io_link, old_dfd, oldpath);
		args[2] = NAME(io_link, new_dfd, newpath);
		return 2;
	case RING_SYMLINKAT:
		args[1] = NAME(io_link, new_dfd, newpath);
		args[2] = NAME(io_link, new_dfd, oldpath);
		return 2;
	case RING_WRITE:
	case RING_WRITE_FIXED:
		args[0] = BPF_CORE_READ((struct io_rw *)request, len);
	}
	return 0;
}

SHARED int report_request(struct identity *who, __u64 address)
{
	struct draft *draft = draft_for(FOR_SUBMISSION);
	struct io_kiocb *request = (void *)address;

	if (!draft || !who)
		return 0;
	report_view(draft, who);
	struct call_record *record = begin(draft, who, KIND_RING_REQUEST, sizeof(*record));
	struct submission submission = {.who = *who};

	draft->header.call = BPF_CORE_READ(request, opcode);
	record->detail = address;
	submission.names = read_request(record->args, request, draft->header.call);
	for (__u32 i = 0; i < 2 && i < submission.names; i++) {
		struct filename *name = NULL;

		bpf_probe_read_kernel(&name, sizeof(name), (void *)address + (record->args[1 + i] >> 32));
		add_name(draft, (__u32)record->args[1 + i], (__u64)BPF_CORE_READ(name, name), KERNEL);
		submission.starts[i] = draft->start;
	}
	bpf_map_update_elem(&submissions, &address, &submission, BPF_ANY);
	return finish(draft, MAJOR);
}

/* As for a connect that does not block: the attempt is reported now, and the outcome when it is known. */
SHARED int report_ring_connect(struct identity *who, __u64 address, __u64 file)
{
	struct draft *draft = draft_for(FOR_SUBMISSION);
	struct io_connect *request = (void *)address;
	struct sock *sock = sock_of((void *)file);
	__u64 given = (__u64)BPF_CORE_READ(request, addr);

	if (!draft || !who || !sock)
		return false;
	report_view(draft, who);
	struct socket_record *record = begin(draft, who, KIND_SOCKET, sizeof(*record));
	struct submission submission = {.who = *who};

	describe_sock(record, (__u64)sock);
	if (record->family != AF_UNIX && record->family != AF_INET && record->family != AF_INET6)
		return false;
	record->inode = BPF_CORE_READ((struct file *)file, f_inode, i_ino);
	record->op = OP_CONNECT;
	draft->header.error = EINPROGRESS;
	if (record->family == AF_UNIX)
		add_unix_names(draft, BPF_CORE_READ((struct unix_sock *)sock, peer), given,
			       BPF_CORE_READ(request, addr_len));
	else
		read_address(&record->remote, given, record->family);
	submission.remote = record->remote;
	bpf_map_update_elem(&submissions, &address, &submission, BPF_ANY);
	finish(draft, MAJOR);
	return true;
}

static __always_inline bool is_one_of(__u8 opcode, __u64 opcodes)
{
	return opcode < 64 && opcodes >> opcode & 1;
}

#define BIT(name) (1ULL << RING_##name)
#define RING_OPENS (BIT(OPENAT) | BIT(OPENAT2))
#define RING_CHANGES (BIT(UNLINKAT) | BIT(MKDIRAT) | BIT(RENAMEAT) | BIT(LINKAT) | BIT(SYMLINKAT))
#define RING_RESIZES (BIT(FALLOCATE) | BIT(FTRUNCATE))
#define RING_WRITES (BIT(WRITE) | BIT(WRITEV) | BIT(WRITE_FIXED))

/* This looks up the process and not the thread, since a ring's own threads are never tagged as observed. */
static __always_inline int on_submission(__u64 *ctx)
{
	struct process *process = process_of(bpf_get_current_task_btf());

	if (!process)
		return 0;
	struct io_kiocb *request = (void *)plain_argument(ctx, 0);
	__u8 opcode = BPF_CORE_READ(request, opcode), flags = 0;

	bpf_probe_read_kernel(&flags, sizeof(flags), (void *)request + bpf_core_field_offset(struct io_kiocb, flags));
	struct file *file = flags & REQUEST_FIXED_FILE ? NULL : file_at(BPF_CORE_READ(request, cqe.fd));
	__u32 type = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
	/* A ring that defers its work lets the process choose when we see a completion, and what has changed by then.
	 */
	bool completes =
		!(flags & REQUEST_SKIPS_COMPLETION) && !(BPF_CORE_READ(request, ctx, flags) & RING_DEFERS_WORK);
	bool writes_file = is_one_of(opcode, RING_WRITES) && (type == S_IFREG || flags & REQUEST_FIXED_FILE);

	if (completes && (writes_file || is_one_of(opcode, RING_OPENS | RING_CHANGES | RING_RESIZES))) {
		report_request(&process->who, (__u64)request);
		return 0;
	}
	if (completes && opcode == RING_CONNECT && report_ring_connect(&process->who, (__u64)request, (__u64)file))
		return 0;
	bpf_map_delete_elem(&submissions, &request); /* of an earlier request at this address, which never completed */
	report_blindness(&process->who, BLIND_IO_URING, type | opcode);
	return 0;
}

SEC("tp_btf/io_uring_submit_req")
int on_ring_request(__u64 *ctx)
{
	return on_submission(ctx);
}

/* The same tracepoint, as it was named until Linux 6.4. */
SEC("tp_btf/io_uring_submit_sqe")
int on_ring_entry(__u64 *ctx)
{
	return on_submission(ctx);
}

static __always_inline void add_connect_outcome(struct draft *draft, struct submission *submission, struct file *file)
{
	struct socket_record *record = (void *)draft->rest;
	struct sock *sock = sock_of(file);

	describe_sock(record, (__u64)sock);
	record->inode = BPF_CORE_READ(file, f_inode, i_ino);
	if (record->family == AF_UNIX)
		add_unix_names(draft, BPF_CORE_READ((struct unix_sock *)sock, peer), 0, 0);
	else if (draft->header.error)
		record->remote = submission->remote;
	else if (!matches((char *)&record->remote, (char *)&submission->remote, sizeof(record->remote)))
		record->op = OP_CONNECT; /* the socket did not go where the caller's memory said, so this is news */
}

static __always_inline void add_result(struct draft *draft, struct submission *submission, struct file *file)
{
	identify(&((struct call_record *)draft->rest)->file, (__u64)file);
	add_file_path(draft, file);
	/* A request can wait, and meanwhile the process can change its directory. User space compares the two. */
	for (__u32 i = 0; i < 2 && i < submission->names; i++) {
		draft->start = submission->starts[i];
		add_start(draft, true);
	}
}

SEC("tp_btf/io_uring_complete")
int on_ring_completion(__u64 *ctx)
{
	struct io_kiocb *request = (void *)plain_argument(ctx, 1);
	struct submission *submission = bpf_map_lookup_elem(&submissions, &request);
	struct sandbox *sandbox = submission ? observed(submission->who.sandbox) : NULL;
	struct draft *draft = draft_for(FOR_COMPLETION);

	if (!sandbox || !draft)
		return 0;
	__u8 opcode = BPF_CORE_READ(request, opcode);
	int result = BPF_CORE_READ(request, cqe.res);
	struct process *process = process_of(bpf_get_current_task_btf());
	/*
	 * Once the process has gone, a kernel thread completes its requests, and that thread's state must not be read.
	 */
	bool is_own = process && process->who.sandbox == submission->who.sandbox;
	struct file *file = BPF_CORE_READ(request, file);

	if (opcode == RING_CONNECT) {
		begin(draft, &submission->who, KIND_SOCKET, sizeof(struct socket_record));
		draft->header.error = result < 0 ? -result : 0;
		add_connect_outcome(draft, submission, file);
	} else {
		if (!is_own)
			submission->names = 0;
		if (submission->names)
			report_view(draft, &submission->who);
		struct call_record *record = begin(draft, &submission->who, KIND_RING_RESULT, sizeof(*record));

		draft->header.error = result < 0 ? -result : 0;
		record->result = result;
		record->detail = (__u64)request;
		if (is_own && is_one_of(opcode, RING_OPENS) && !BPF_CORE_READ((struct io_open *)request, file_slot))
			file = file_at(result);
		add_result(draft, submission, file);
		__sync_fetch_and_add(&sandbox->changes, 1);
	}
	finish(draft, MAJOR);
	bpf_map_delete_elem(&submissions, &request);
	return 0;
}
