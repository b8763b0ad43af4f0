"""The hosts that a run contacted, and the ports that it listened on."""

import errno
from dataclasses import dataclass
from typing import TypeVar

from observer.bounded import forget_oldest
from observer.events import error_name
from observer.text import host_and_port, printable
from observer.v1 import events_pb2 as pb
from observer.views.describe import endpoint, word_for

_K = TypeVar("_K")
_V = TypeVar("_V")
_OUTCOMES = {"connect": "connected", "send": "sent", "listen": "listening"}


@dataclass(slots=True)
class HostRow:
    """`seq`, `step` and `command_seq` are those of the first attempt, and `outcome` that of the last."""

    protocol: str
    address: str
    seq: int
    step: int
    command_seq: int
    port: int = 0
    name: str = ""
    outcome: str = ""
    attempts: int = 0
    sent_bytes: int = 0
    received_bytes: int = 0

    @property
    def title(self) -> str:
        return host_and_port(self.name, self.port) if self.name and self.port else self.name or self.address


class HostRows:
    def __init__(self, limit: int) -> None:
        self.hosts: dict[tuple[str, ...], HostRow] = {}
        self.left_out = 0
        """How many attempts are not in the table."""
        self._limit = limit
        self._command_seq = 0
        """That of the event that is being taken."""
        self._names: dict[str, str] = {}
        self._sockets: dict[int, HostRow] = {}

    def take(self, event: pb.Event, kind: str, command_seq: int) -> None:
        self._command_seq = command_seq
        call = getattr(event, kind)
        if kind == "dns":
            if host := self._host(event, "dns", "", printable(call.name)):
                host.attempts += 1
                host.outcome = host.outcome or "asked"
        elif kind == "dns_answer":
            self._answer(call)
        elif kind == "server_name":
            self._rename(event)
        elif kind == "traffic":
            if host := self._sockets.get(call.socket):
                host.sent_bytes += call.sent_bytes
                host.received_bytes += call.received_bytes
        else:
            self._attempt(event, kind, call)

    def _attempt(self, event: pb.Event, kind: str, call: pb.Endpoint) -> None:
        # A UDP connect sends nothing, and the C library tries sockets that are seldom there.
        if (kind == "connect" and call.protocol == pb.PROTOCOL_UDP) or event.error == errno.ENOENT:
            return
        protocol = "listen" if kind == "listen" else word_for(pb.Protocol, call.protocol)
        host = self._sockets.get(call.socket) if call.deferred else None
        host = host or self._host(event, protocol, endpoint(call), self._names.get(call.address, ""))
        if host:
            host.port = call.port
            host.attempts += not call.deferred
            host.outcome = error_name(event.error) if event.error else _OUTCOMES[kind]
            if event.error == errno.EINPROGRESS:
                host.outcome = "no answer"
            self._remember(self._sockets, call.socket, host)

    def _answer(self, answer: pb.DnsAnswer) -> None:
        name = printable(answer.name)
        for address in answer.addresses:
            self._remember(self._names, address, name)
        if (host := self.hosts.get(("dns", "", name))) and host.outcome != "resolved":
            host.outcome = "resolved" if answer.addresses else printable(answer.status)

    def _rename(self, event: pb.Event) -> None:
        """One address may serve many names, as a proxy's does, so the connection moves to a row for this one."""
        call = event.server_name
        old, name = self._sockets.get(call.socket), printable(call.name)
        if not old or old.name == name or not (new := self._host(event, old.protocol, old.address, name)):
            return
        new.port, new.outcome = old.port, _OUTCOMES["connect"]
        new.attempts, old.attempts = new.attempts + 1, old.attempts - 1
        self._sockets[call.socket] = new
        if old.attempts <= 0:
            self.hosts.pop((old.protocol, old.address, old.name), None)

    def _host(self, event: pb.Event, protocol: str, address: str, name: str) -> HostRow | None:
        key = (protocol, address, name)
        if key not in self.hosts:
            if len(self.hosts) >= self._limit:
                self.left_out += 1
                return None
            self.hosts[key] = HostRow(protocol, address, event.seq, event.step, self._command_seq, name=name)
        return self.hosts[key]

    def _remember(self, table: dict[_K, _V], key: _K, value: _V) -> None:
        table[key] = value
        forget_oldest(table, self._limit)
