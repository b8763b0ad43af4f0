"""Endpoints, DNS messages and server names."""

import errno
import ipaddress
import socket

from observer.capture import payloads
from observer.capture.decoding.record import GivenName, RingRecord
from observer.capture.gaps import gap
from observer.capture.records import MAX_BLOB_BYTES, BlobState, KernelAddress, Op, SocketRecord
from observer.v1 import events_pb2 as pb

_DNS_PORT = 53
_THIS_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # as the kernel reads a destination
_MAX_DNS_STREAMS = 256
_IPPROTO_MPTCP = 262
_PROTOCOLS: dict[tuple[int, int], pb.Protocol] = {
    (socket.SOCK_STREAM, socket.IPPROTO_TCP): pb.PROTOCOL_TCP,
    (socket.SOCK_STREAM, _IPPROTO_MPTCP): pb.PROTOCOL_TCP,
    (socket.SOCK_DGRAM, socket.IPPROTO_UDP): pb.PROTOCOL_UDP,
}
_KINDS: dict[int, str] = {
    Op.NONE: "connect",
    Op.CONNECT: "connect",
    Op.BIND: "bind",
    Op.LISTEN: "listen",
    Op.ACCEPT: "accept",
    Op.WRITE: "send",
}


def _ip(address: KernelAddress) -> str:
    if not address.is_set:
        return ""
    ip = ipaddress.IPv6Address(bytes(address.ip))
    return str(ip.ipv4_mapped or ip)


def _unix_name(sockaddr: bytes) -> bytes:
    name = sockaddr[2:]
    return b"@" + name[1:].rstrip(b"\0") if name.startswith(b"\0") else name.partition(b"\0")[0]


def _unix_endpoint(record: RingRecord, body: SocketRecord) -> pb.Endpoint:
    (given, _, _), (view, directory), (held, _, _) = record.blob(), record.start(), record.blob()
    sockaddr = given or held
    path = _unix_name(sockaddr)
    if path and sockaddr[2]:
        if not given and path.startswith(b"/"):  # the kernel had no name of the caller's, so it gave the cwd
            view, directory = b"", (b"", BlobState.WHOLE, 0)
        path = record.resolve(GivenName(view, directory, (path, BlobState.WHOLE, 0)), follow=body.op != Op.BIND).path
    peer_path = _unix_name(held) if body.op in (Op.CONNECT, Op.NONE) else b""
    return pb.Endpoint(protocol=pb.PROTOCOL_UNIX, path=path, peer_path=peer_path, deferred=body.op == Op.NONE)


def _ip_endpoint(record: RingRecord, body: SocketRecord) -> pb.Endpoint:
    own = body.op in (Op.BIND, Op.LISTEN)
    address = body.local if own else body.remote
    if not address.is_set and not record.header.error:
        detail = "A datagram's destination could not be read."
        record.emit_gap(gap(pb.Gap.REASON_UNREADABLE, detail, pb.Gap.EVIDENCE_NETWORK))
    ip = _ip(address)
    return pb.Endpoint(
        protocol=_PROTOCOLS.get((body.type, body.protocol), pb.PROTOCOL_OTHER),
        address=ip if own else _THIS_HOST.get(ip, ip),
        port=address.port,
        local_port=0 if own else body.local.port,
        deferred=body.op == Op.NONE,
        unlisted_resolver=not own and body.op != Op.ACCEPT and address.port == _DNS_PORT and _is_unlisted(record, ip),
    )


def _is_unlisted(record: RingRecord, server: str) -> bool:
    settings = record.context.dns
    if server not in settings.servers and record.context.is_first(("resolver", record.header.process, server)):
        settings.refresh()
    return settings.is_known and server not in settings.servers


def endpoint(record: RingRecord) -> None:
    body, header = record.body(SocketRecord), record.header
    place = (_unix_endpoint if body.family == socket.AF_UNIX else _ip_endpoint)(record, body)
    place.socket = body.inode
    if body.op == Op.WRITE and place.path and not record.context.is_first((body.inode, header.process, place.path)):
        return
    if header.error == errno.EADDRINUSE and record.context.is_first(("bind", header.process, place.port)):
        record.context.wants_sample = True  # to learn who holds it
    record.emit(**{_KINDS[body.op]: place})


class Payloads:
    def __init__(self) -> None:
        self._dns_streams: dict[tuple[int, int], bytes] = {}

    def decode(self, record: RingRecord) -> None:
        body = record.body(SocketRecord)
        data, readable = record.pieces()
        record.header.error = 0  # The `send` event before this one has the call's error.
        if body.type != socket.SOCK_STREAM:
            _dns(record, body, data)
        elif body.remote.port == _DNS_PORT:
            self._dns_stream(record, body, data, whole=readable and len(data) < MAX_BLOB_BYTES)
        elif name := payloads.server_name(data):
            name.address, name.port, name.socket = _ip(body.remote), body.remote.port, body.inode
            url = record.context.redactor.text(b"http://%s%s" % (name.name.encode(), name.request_path))
            name.request_path = b"".join(url.removeprefix(b"http://").partition(b"/")[1:])
            record.emit(server_name=name)

    def _dns_stream(self, record: RingRecord, body: SocketRecord, data: bytes, *, whole: bool) -> None:
        """Over TCP, each message has a length before it, and calls may split or join messages."""
        key = (body.inode, body.op)
        data = self._dns_streams.pop(key, b"") + data
        while len(data) >= (end := 2 + int.from_bytes(data[:2])):
            _dns(record, body, data[2:end])
            data = data[end:]
        if not whole or len(self._dns_streams) >= _MAX_DNS_STREAMS:
            _dns(record, body, b"")
        elif data:
            self._dns_streams[key] = data


def _dns(record: RingRecord, body: SocketRecord, message: bytes) -> None:
    if body.op == Op.READ:
        if answer := payloads.dns_answer(message):
            record.emit(dns_answer=answer)
        return
    questions = payloads.dns_questions(message)
    for question in questions:
        question.server = _ip(body.remote)
        if record.context.dns.is_known:
            question.stem = record.context.dns.stem(question.name)
        record.emit(dns=question)
    if not questions:
        detail = "Something that could not be read as a DNS question was sent to port 53."
        record.emit_gap(gap(pb.Gap.REASON_UNREADABLE, detail, pb.Gap.EVIDENCE_NAMES))
