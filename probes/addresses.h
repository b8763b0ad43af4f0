/* A socket's addresses, from the kernel's objects or from the caller. */
#pragma once
#include "emit.h"

static __always_inline struct sock *sock_of(struct file *file)
{
	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return NULL;
	struct socket *socket = BPF_CORE_READ(file, private_data);

	return BPF_CORE_READ(socket, sk);
}

static __always_inline void set_ipv4(struct address *address, __be32 ip)
{
	__builtin_memset(address->ip, 0, 10);
	address->ip[10] = address->ip[11] = 0xff;
	__builtin_memcpy(&address->ip[12], &ip, sizeof(ip));
}

SHARED int describe_sock(struct socket_record *socket, __u64 sock_address)
{
	struct sock *sock = (void *)sock_address;

	if (!socket)
		return 0;
	*socket = (struct socket_record){
		.family = BPF_CORE_READ(sock, __sk_common.skc_family),
		.type = BPF_CORE_READ(sock, sk_type),
		.protocol = BPF_CORE_READ(sock, sk_protocol),
	};
	if (socket->family == AF_INET) {
		set_ipv4(&socket->local, BPF_CORE_READ(sock, __sk_common.skc_rcv_saddr));
		set_ipv4(&socket->remote, BPF_CORE_READ(sock, __sk_common.skc_daddr));
	} else if (socket->family == AF_INET6 && bpf_core_field_exists(sock->__sk_common.skc_v6_daddr)) {
		bpf_core_read(socket->local.ip, 16, &sock->__sk_common.skc_v6_rcv_saddr);
		bpf_core_read(socket->remote.ip, 16, &sock->__sk_common.skc_v6_daddr);
	} else {
		return 0;
	}
	socket->local.port = BPF_CORE_READ(sock, __sk_common.skc_num);
	socket->remote.port = __builtin_bswap16(BPF_CORE_READ(sock, __sk_common.skc_dport));
	socket->local.is_set = socket->remote.is_set = true;
	return 0;
}

/* Fills thread->socket. Returns the sock if it is a Unix or IP one. */
static __always_inline struct sock *describe(struct thread *thread, struct file *file, enum op op)
{
	struct sock *sock = sock_of(file);

	if (!sock)
		return NULL;
	describe_sock(&thread->socket, (__u64)sock);
	thread->socket.inode = BPF_CORE_READ(file, f_inode, i_ino);
	thread->socket.op = op;
	__u16 family = thread->socket.family;

	if (family == AF_UNIX || family == AF_INET || family == AF_INET6)
		return sock;
	if (family != AF_NETLINK && family != AF_ALG && !thread->call.error && (op == OP_WRITE || op == OP_CONNECT))
		report_blindness(&thread->lineage.who, BLIND_SOCKET_FAMILY, family);
	return NULL;
}

/* Reads the caller's sockaddr. An IPv4 socket sends to the address whatever family it claims. */
SHARED int read_address(struct address *address, __u64 source, __u32 socket_family)
{
	struct {
		__u16 family;
		__be16 port;
		__be32 ip;
	} given;

	if (!address)
		return 0;
	*address = (struct address){};
	if (bpf_probe_read_user(&given, sizeof(given), (void *)source))
		return 0;
	address->port = __builtin_bswap16(given.port);
	if (given.family == AF_INET || socket_family == AF_INET)
		set_ipv4(address, given.ip);
	else if (bpf_probe_read_user(address->ip, sizeof(address->ip), (void *)source + sizeof(given)))
		return 0;
	address->is_set = true;
	return 0;
}

static __always_inline bool is_unspecified(__u64 sockaddr)
{
	__u16 family = 0;

	return !bpf_probe_read_user(&family, sizeof(family), (void *)sockaddr) && !family;
}
