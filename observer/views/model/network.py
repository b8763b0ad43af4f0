"""The hosts that a run contacted, and the ports that it listened on."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeVar

from observer.bounded import forget_oldest
from observer.events import error_name
from observer.linux import errno
from observer.text import host_and_port, printable
from observer.v1 import events_pb2 as pb
from observer.views.describe import endpoint, word_for

_K = TypeVar("_K")
_V = TypeVar("_V")
_OUTCOMES = {"connect": "connected", "send": "sent", "listen": "listening"}
_SUCCESSES = frozenset({*_OUTCOMES.values(), "resolved"})
_PENDING = "no answer"
# These errors are not attempts: the C library tries sockets that seldom exist, and a program may poll a connect.
_NO_ATTEMPT = (errno.ENOENT, errno.EALREADY, errno.EISCONN)


@dataclass(slots=True)
class HostRow:
    """The attempts to reach one host. `seq`, `step` and `command_seq` belong to the first attempt."""

    protocol: str
    address: str
    seq: int
    step: int
    command_seq: int
    port: int = 0
    name: str = ""
    outcomes: Counter[str] = field(default_factory=Counter)
    """How many attempts ended in each way."""
    sent_bytes: int = 0
    received_bytes: int = 0

    @property
    def attempts(self) -> int:
        return self.outcomes.total()

    @property
    def endings(self) -> list[tuple[str, int]]:
        """Each outcome with its count, successes first."""
        return sorted((+self.outcomes).items(), key=lambda item: (item[0] not in _SUCCESSES, item[0]))

    @property
    def outcome(self) -> str:
        return ", ".join(outcome for outcome, _ in self.endings)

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
        """The `command_seq` of the event that `take` is handling."""
        self._names: dict[str, str] = {}
        self._sockets: dict[int, tuple[HostRow, str]] = {}
        """The row in which each socket is counted, and under which outcome."""

    def take(self, event: pb.Event, kind: str, command_seq: int) -> None:
        self._command_seq = command_seq
        call = getattr(event, kind)
        if kind == "dns":
            if host := self._host(event, "dns", "", printable(call.name)):
                host.outcomes[_PENDING] += 1
        elif kind == "dns_answer":
            self._answer(call)
        elif kind == "server_name":
            self._rename(event)
        elif kind == "traffic":
            if call.socket in self._sockets:
                host, _ = self._sockets[call.socket]
                host.sent_bytes += call.sent_bytes
                host.received_bytes += call.received_bytes
        else:
            self._attempt(event, kind, call)

    def _attempt(self, event: pb.Event, kind: str, call: pb.Endpoint) -> None:
        if (kind == "connect" and call.protocol == pb.PROTOCOL_UDP) or event.error in _NO_ATTEMPT:
            return  # A UDP connect sends nothing.
        protocol = "listen" if kind == "listen" else word_for(pb.Protocol, call.protocol)
        outcome = error_name(event.error) if event.error else _OUTCOMES[kind]
        host: HostRow | None
        if call.deferred and call.socket in self._sockets:
            host, earlier = self._sockets[call.socket]
            host.outcomes[earlier] -= 1
        else:
            host = self._host(event, protocol, endpoint(call), self._names.get(call.address, ""))
        if host:
            host.port = call.port
            self._count(call.socket, host, _PENDING if event.error == errno.EINPROGRESS else outcome)

    def _count(self, socket: int, host: HostRow, outcome: str) -> None:
        host.outcomes[outcome] += 1
        self._remember(self._sockets, socket, (host, outcome))

    def _answer(self, answer: pb.DnsAnswer) -> None:
        name = printable(answer.name)
        for address in answer.addresses:
            self._remember(self._names, address, name)
        if (host := self.hosts.get(("dns", "", name))) and host.outcomes[_PENDING]:
            failure = "no address" if answer.status == "NOERROR" else printable(answer.status)
            host.outcomes[_PENDING] -= 1
            host.outcomes["resolved" if answer.addresses else failure] += 1

    def _rename(self, event: pb.Event) -> None:
        """Moves a connection to the row of the server name that it asked for. One address may serve many names."""
        call = event.server_name
        (old, outcome), name = self._sockets.get(call.socket, (None, "")), printable(call.name)
        if not old or not (new := self._host(event, old.protocol, old.address, name)):
            return
        new.port = old.port
        old.outcomes[outcome] -= 1
        self._count(call.socket, new, _OUTCOMES["connect"])
        if not old.attempts:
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
