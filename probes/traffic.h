/* Data on sockets: byte counts, first datagrams, and the few bytes that hold a DNS message or a server's name. */
#pragma once
#include "messages.h"
#include "sockets.h"

#define DNS_PORT 53

/* Bytes by socket. User space empties this map about once a second. */
MAP(traffic, BPF_MAP_TYPE_HASH, 32768, struct traffic_key, struct traffic, 0);

SHARED int count_traffic(struct thread *thread, __u64 bytes)
{
	if (!thread)
		return 0;
	struct traffic_key key = {thread->lineage.who.sandbox, thread->socket.inode};
	struct traffic *total = bpf_map_lookup_elem(&traffic, &key);

	if (!total) {
		struct traffic fresh = {.first_user = thread->lineage.who};

		bpf_map_update_elem(&traffic, &key, &fresh, BPF_NOEXIST);
		total = bpf_map_lookup_elem(&traffic, &key);
	}
	if (!total)
		__sync_fetch_and_add(&overflows.traffic, 1);
	else if (thread->call.spec.op == OP_WRITE)
		__sync_fetch_and_add(&total->sent, bytes);
	else
		__sync_fetch_and_add(&total->received, bytes);
	return 0;
}

/* Sends the start of a message to user space, which takes the name out of it and drops the rest. */
SHARED int report_payload(struct thread *thread)
{
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!thread || !draft)
		return 0;
	struct socket_record *record = begin_call(draft, thread, KIND_PAYLOAD, sizeof(*record));

	*record = thread->socket;
	record->op = thread->call.spec.op;
	add_message(draft, thread);
	return finish(draft, MAJOR);
}

#define IPPROTO_UDP 17

/* UDP over IPv6 ignores an address of no family, and sends to the socket's peer. */
static __always_inline bool names_its_peer(struct socket_record *socket, __u64 given)
{
	return socket->family == AF_INET6 && socket->protocol == IPPROTO_UDP && is_unspecified(given);
}

SHARED int on_datagram_sent(struct thread *thread, __u64 sock)
{
	struct sandbox *sandbox = thread ? observed(thread->lineage.who.sandbox) : NULL;

	if (!sandbox)
		return 0;
	struct identity *who = &thread->lineage.who;
	struct socket_record *socket = &thread->socket;
	struct message *message = &thread->message;
	__u64 given = message->address_size ? message->address : 0;

	if (socket->family == AF_UNIX) {
		/* A path is too long for a key, so each is reported. With no path, the connect has named the peer. */
		return given ? report_socket(thread, sock, given, message->address_size) : 0;
	}
	if (given && !names_its_peer(socket, given))
		read_address(&socket->remote, given, socket->family);
	else if (thread->call.error && !socket->remote.port)
		return 0;
	struct seen_key key = {who->sandbox, socket->inode, who->process, socket->remote, SEEN_SEND};

	if (is_news(&key, (__u64)sandbox->marks << 32 | thread->call.error))
		report_socket(thread, sock, 0, 0);
	if (socket->remote.port != DNS_PORT)
		return 0;
	key = (struct seen_key){who->sandbox, socket->inode, .purpose = SEEN_DNS};
	is_news(&key, 0);
	return report_payload(thread);
}

SHARED int on_message(struct thread *thread, __u64 sock, __u32 index)
{
	if (!thread)
		return 0;
	struct socket_record *socket = &thread->socket;
	struct seen_key key = {thread->lineage.who.sandbox, socket->inode, .purpose = SEEN_DNS};
	bool sending = thread->call.spec.op == OP_WRITE, is_stream = socket->type == SOCK_STREAM;

	find_message(thread, index);
	__u64 bytes = thread->call.error ? 0 : thread->message.limit;

	if (bytes)
		count_traffic(thread, bytes);
	if (sending && !is_stream)
		return on_datagram_sent(thread, sock);
	if (!bytes || socket->family == AF_UNIX)
		return 0;
	if (socket->remote.port == DNS_PORT || (!is_stream && bpf_map_lookup_elem(&seen, &key)))
		return report_payload(thread);
	key.purpose = SEEN_PAYLOAD;
	return sending && is_news(&key, 0) ? report_payload(thread) : 0;
}

struct transfer {
	struct thread *thread;
	__u64 sock;
};

static long next_message(__u32 index, struct transfer *transfer)
{
	on_message(transfer->thread, transfer->sock, index);
	return 0;
}

SHARED int on_socket_transfer(struct thread *thread, __u64 file)
{
	if (!thread)
		return 0;
	struct call *call = &thread->call;
	struct transfer transfer = {thread, (__u64)describe(thread, (void *)file, call->spec.op)};

	if (!transfer.sock)
		return 0;
	if (thread->socket.family == AF_UNIX && thread->socket.type != SOCK_STREAM && call->spec.op == OP_WRITE)
		report_view(draft_for(FOR_SYSCALL), &thread->lineage.who);
	/* With TCP Fast Open, a send connects. */
	if (thread->dialed.is_set && thread->socket.type == SOCK_STREAM)
		report_dial(thread, transfer.sock);
	return bpf_loop(call->spec.form == FORM_MESSAGES && !call->error ? call->result : 1, next_message, &transfer,
			0);
}
