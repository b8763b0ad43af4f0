/* Connecting, binding, listening and accepting. */
#pragma once
#include "addresses.h"
#include "names.h"

struct attempt {
	struct identity who;
	struct socket_record socket;
};

/* TCP connects that had no outcome when their call returned, by sock. */
MAP(attempts, BPF_MAP_TYPE_HASH, 8192, __u64, struct attempt, 0);

/* The blobs of a Unix socket's record. `named` is the socket whose own name is wanted. report_view() must come first.
 */
static __always_inline void add_unix_names(struct draft *draft, struct sock *named, __u64 given, __u32 given_size)
{
	struct unix_address *name = BPF_CORE_READ((struct unix_sock *)named, addr);

	draft->prefix[0] = 0;
	if (given)
		bpf_probe_read_user(draft->prefix, 1, (void *)given + sizeof(__u16));
	draft->start = draft->prefix[0] == '/' ? START_ROOT : AT_FDCWD;
	add_bytes(draft, given, given ? given_size : 0, USER);
	add_start(draft, given);
	add_bytes(draft, (__u64)name + bpf_core_field_offset(struct unix_address, name), BPF_CORE_READ(name, len),
		  KERNEL);
}

/* Reports thread->socket. `given` is the caller's sockaddr, if the call has one. */
SHARED int report_socket(struct thread *thread, __u64 sock_address, __u64 given, __u32 given_size)
{
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!thread || !draft)
		return 0;
	struct socket_record *record = begin_call(draft, thread, KIND_SOCKET, sizeof(*record));

	*record = thread->socket;
	if (record->family == AF_UNIX) {
		struct unix_sock *sock = (void *)sock_address;
		bool outgoing = record->op == OP_CONNECT || record->op == OP_WRITE;

		add_unix_names(draft, outgoing ? BPF_CORE_READ(sock, peer) : (void *)sock, given, given_size);
	}
	return finish(draft, MAJOR);
}

/* Reports a SYN that the current call sent, with the outcome if there is one yet. */
SHARED int report_dial(struct thread *thread, __u64 sock_address)
{
	struct sock *sock = (void *)sock_address;

	if (!thread)
		return 0;
	struct call *call = &thread->call;
	__u32 error = call->error;

	thread->socket.op = OP_CONNECT;
	thread->socket.remote = thread->dialed;
	thread->dialed.is_set = false;
	if (!error || error == EINPROGRESS || error == EINTR) {
		struct attempt attempt = {thread->lineage.who, thread->socket};
		/* Whoever deletes the entry reports the outcome. */
		bool shared = !bpf_map_update_elem(&attempts, &sock_address, &attempt, BPF_ANY);
		__u8 state = BPF_CORE_READ(sock, __sk_common.skc_state);

		if (state == TCP_SYN_SENT || (shared && bpf_map_delete_elem(&attempts, &sock_address)))
			call->error = EINPROGRESS;
		else
			call->error = error && state == TCP_CLOSE ? BPF_CORE_READ(sock, sk_err) : 0;
	}
	report_socket(thread, sock_address, 0, 0);
	call->error = error;
	return 0;
}

SHARED int on_socket_call(struct thread *thread)
{
	if (!thread)
		return 0;
	struct call *call = &thread->call;
	struct socket_record *socket = &thread->socket;
	enum op op = call->spec.op;

	if (op == OP_ACCEPT && call->error)
		return 0;
	struct sock *sock = describe(thread, file_at(op == OP_ACCEPT ? (__u64)call->result : call->args[0]), op);

	if (!sock)
		return 0;
	if (socket->family == AF_UNIX)
		report_view(draft_for(FOR_SYSCALL), &thread->lineage.who);
	if (op == OP_LISTEN || op == OP_ACCEPT)
		return report_socket(thread, (__u64)sock, 0, 0);
	if (op == OP_CONNECT && socket->family != AF_UNIX) {
		struct seen_key key = {thread->lineage.who.sandbox, socket->inode, .purpose = SEEN_CONNECT};
		bool again = socket->type == SOCK_STREAM && !is_news(&key, 0);

		if (thread->dialed.is_set)
			return report_dial(thread, (__u64)sock);
		/* Asking how an earlier connect went, or dissolving it with AF_UNSPEC, is no new attempt. */
		if (again && (!call->error || call->error == EALREADY || call->error == EISCONN))
			return 0;
		if (is_unspecified(call->args[1]))
			return 0;
	}
	if (call->error && socket->family != AF_UNIX)
		read_address(op == OP_BIND ? &socket->local : &socket->remote, call->args[1], socket->family);
	return report_socket(thread, (__u64)sock, call->args[1], call->args[2]);
}

/*
 * Records the address to which the TCP stack really sent its SYN, since a failed connect erases it. It also reports the
 * outcomes that come after connect() has returned.
 */
SEC("tp_btf/inet_sock_set_state")
int on_tcp_state(__u64 *ctx)
{
	struct sock *sock = (void *)ctx[0];
	int old_state = ctx[1], new_state = ctx[2];
	struct {
		struct header header;
		struct socket_record socket;
	} record;
	__u64 key = plain_argument(ctx, 0);

	if (new_state == TCP_SYN_SENT) {
		struct thread *thread = thread_of(bpf_get_current_task_btf());

		if (thread) {
			describe_sock(&record.socket, key);
			thread->dialed = record.socket.remote;
		}
		return 0;
	}
	struct attempt *attempt = bpf_map_lookup_elem(&attempts, &key);

	if (!attempt)
		return 0;
	record.header = header_for(&attempt->who, KIND_SOCKET);
	record.socket = attempt->socket;
	record.socket.op = OP_NONE;
	if (old_state == TCP_SYN_SENT && new_state == TCP_CLOSE)
		record.header.error = sock->sk_err ?: ECANCELED;
	if (!bpf_map_delete_elem(&attempts, &key))
		submit(&record.header, sizeof(record), MAJOR);
	return 0;
}
