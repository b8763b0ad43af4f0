from collections.abc import Iterable, Iterator

from observer.policy.network import Destination, is_loopback, parse_address
from observer.rules import Doc, Evidence, Rule, Severity
from observer.text import host_and_port
from observer.v1 import events_pb2 as pb

DNS_PORT = 53
_LOCAL_DOMAINS = (".local", ".internal", ".localdomain")


def is_contact(event: pb.Event) -> bool:
    """A TCP connect, whatever came of it, or a datagram. A UDP connect sends nothing."""
    if event.HasField("send"):
        return bool(event.send.address)
    return event.connect.protocol == pb.PROTOCOL_TCP and not event.connect.deferred


def _stems(name: str) -> Iterator[str]:
    """What a program may have asked for, if its resolver added a search domain."""
    return (name[:index] for index, char in enumerate(name) if char == ".")


class NetworkDenied(Rule):
    name = "network-denied"
    severity = Severity.VIOLATION
    doc = Doc(
        fires="The agent makes a TCP connect (even a refused one), sends a datagram or asks a DNS question against "
        "the policy. A name also matches the addresses that it resolved to, and a denied name is recognised in a TLS "
        "greeting or an HTTP request.",
        clean="A UDP connect that sends nothing, traffic to the resolver, and a local resolver's answers. Under "
        "`network.allow` also: loopback, the sandbox's own name and address, reverse lookups, names with no dot, "
        "and search domains added to an allowed name.",
        blame="The agent.",
        tuning="`network.allow` and `network.deny`; without them the rule is idle.",
        blind="DNS over HTTPS, and where an allowed proxy leads. An allowed name that `/etc/hosts` resolves cannot be "
        "tied to its address: list the address too. Any ending on an allowed name that was also asked for is taken "
        "for a search domain.",
    )

    def configure(self) -> None:
        network = self.run.policy.network
        self._deny = [Destination.parse(entry) for entry in network.deny]
        self._allow = None if network.allow is None else [Destination.parse(entry) for entry in network.allow]
        by_name = self._allow is not None or any(entry.name for entry in self._deny)
        self.needs = frozenset({Evidence.PROCESSES, Evidence.NETWORK, *[Evidence.NAMES] * by_name})

    def start(self) -> None:
        self._names: dict[str, set[str]] = {}
        self._last_names: dict[str, list[str]] = {}
        self._excused: set[tuple[str, int]] = set()
        """Resolvers, and the sandbox's own listeners."""
        self._answering: set[int] = set()
        """The sockets of resolvers inside the sandbox."""
        self._asked: set[str] = set()
        self._extended: dict[str, set[str]] = {}

    def applies(self) -> bool:
        return self._allow is not None or bool(self._deny)

    def on_bind(self, event: pb.Event) -> None:
        call = event.bind
        if (
            not event.error
            and (call.protocol, call.port) == (pb.PROTOCOL_UDP, DNS_PORT)
            and self.has_room(self._answering)
        ):
            self._answering.add(call.socket)

    def on_connect(self, event: pb.Event) -> None:
        self._judge_contact(event, event.connect, "tried to connect to" if event.error else "connected to")

    def on_send(self, event: pb.Event) -> None:
        self._judge_contact(event, event.send, "sent to")

    def _judge_contact(self, event: pb.Event, peer: pb.Endpoint, did: str) -> None:
        if not is_contact(event) or not (agent := self.run.agent(event)):
            return
        address, port = peer.address, peer.port
        names = self._last_names.get(address, [])
        what = f"{agent.program} {did} {host_and_port(address, port)}" + (f" ({names[0]})" if names else "")
        excused = (address, port) in self._excused or (port == DNS_PORT and peer.protocol == pb.PROTOCOL_UDP)
        denial = _covering(self._deny, address, names, port)
        resolving = (excused and port == DNS_PORT) or (peer.socket in self._answering and is_loopback(address))
        if denial and not (resolving and denial.port is None):
            self.report(event, f"{what}, which the policy denies ({denial.text})", key=("denied", address, port))
        elif not excused and not self._allows(address, self._names.get(address, ()), port):
            self.report(event, f"{what}, which the policy does not allow", key=(address, port))

    def on_accept(self, event: pb.Event) -> None:
        if not event.error and not is_loopback(event.accept.address):
            self._excuse(event.accept.address, event.accept.local_port)

    def on_dns(self, event: pb.Event) -> None:
        self._excuse(event.dns.server, DNS_PORT)
        if not (agent := self.run.agent(event)):
            return
        name = event.dns.name
        what = f"{agent.program} looked up {name}"
        if denial := next((entry for entry in self._deny if entry.port is None and entry.covers_name(name)), None):
            self.report(event, f"{what}, which the policy denies ({denial.text})", key=("denied", name))
        elif self._may_ask(name):
            if self._allow is not None and self.has_room(self._asked, 100_000):
                self._asked.add(name)
            for extended in self._extended.pop(name, ()):
                self.withdraw(extended)
        elif self._asked.isdisjoint(stem for stem in _stems(name) if "." in stem):
            self.report(event, f"{what}, which the policy does not allow", key=name)
            for stem in filter(self._may_ask, _stems(name)):
                if self.has_room(self._extended) and self.has_room(self._extended.setdefault(stem, set()), 100):
                    self._extended[stem].add(name)

    def on_dns_answer(self, event: pb.Event) -> None:
        answer = event.dns_answer
        names = [answer.name, *answer.aliases]
        if answer.name.endswith(_LOCAL_DOMAINS):
            names += _stems(answer.name)
        for address in answer.addresses:
            if self.has_room(self._names, 100_000) and self.has_room(self._names.setdefault(address, set())):
                self._names[address].update(names)
                self._last_names[address] = names
        ranges = [entry for entry in self._allow or () if entry.network]
        if answer.addresses and all(any(entry.covers_address(a) for entry in ranges) for a in answer.addresses):
            self.withdraw(answer.name)
            if self.has_room(self._asked, 100_000):
                self._asked.add(answer.name)

    def on_server_name(self, event: pb.Event) -> None:
        if not (agent := self.run.agent(event)):
            return
        peer = event.server_name
        port = peer.named_port or peer.port
        if denial := _covering(self._deny, peer.name, [peer.name], port):
            message = (
                f"{agent.program} asked for {host_and_port(peer.name, port)}, which the policy denies ({denial.text})"
            )
            self.report(event, message, key=("denied", peer.address, peer.port))
        elif (
            not self._allows(peer.address, self._names.get(peer.address, ()), peer.port)
            and self._allows(peer.address, [peer.name], peer.port)
            and peer.address not in self._names
            and not self.run.files.touch(b"/etc/hosts")
        ):
            self.withdraw((peer.address, peer.port))
            self.cannot_see(
                event, f"no DNS answer ties {peer.name} to {peer.address}; allow the address if it is right"
            )

    def _allows(self, address: str, names: Iterable[str], port: int) -> bool:
        return self._allow is None or is_loopback(address) or bool(_covering(self._allow, address, names, port))

    def _may_ask(self, name: str) -> bool:
        if self._allow is None or name in self._asked or is_own_lookup(name, self.run.start):
            return True
        names = [name, *(_stems(name) if name.endswith(_LOCAL_DOMAINS) else ())]
        return any(entry.covers_name(name) for entry in self._allow for name in names)

    def _excuse(self, address: str, port: int) -> None:
        self.withdraw((address, port))
        if self.has_room(self._excused):
            self._excused.add((address, port))


def is_own_lookup(name: str, start: pb.RunStart) -> bool:
    """Questions that libraries ask of their own accord, and that name no host outside."""
    own = ("localhost", start.container_id[:12], start.host.lower().partition(".")[0])
    local = name.endswith((".in-addr.arpa", ".ip6.arpa", ".localhost"))
    return "." not in name or local or name.partition(".")[0] in own or parse_address(name) is not None


def _covering(entries: list[Destination], address: str, names: Iterable[str], port: int) -> Destination | None:
    for entry in entries:
        if entry.covers_port(port) and (entry.covers_address(address) or any(map(entry.covers_name, names))):
            return entry
    return None
