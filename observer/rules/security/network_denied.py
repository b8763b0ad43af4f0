"""Network contacts and DNS lookups that the policy forbids."""

from collections.abc import Iterable, Iterator
from copy import copy
from fnmatch import fnmatchcase

from pydantic import Field

from observer.bounded import forget_oldest
from observer.policy.model import Text
from observer.policy.network import DNS_PORT, Destination, is_loopback
from observer.rules import Doc, Evidence, Rule, RuleSettings, Severity
from observer.rules.exemptions import Exemption
from observer.rules.traffic import LOCAL_DOMAINS, is_contact, is_local_name, is_own_lookup
from observer.text import host_and_port
from observer.v1 import events_pb2 as pb

_MAX_ENDS = 10_000
_DNS_SETTINGS = b"/etc/resolv.conf"


def _stems(name: str) -> Iterator[str]:
    """The name cut short at each dot. A program may have asked for any of these, before a search domain was added."""
    return (name[:index] for index, char in enumerate(name) if char == ".")


class NetworkDenied(Rule):
    name = "network-denied"
    severity = Severity.VIOLATION
    can_stop = True
    doc = Doc(
        summary="The agent contacts a host that the policy forbids.",
        fires="The agent contacts a destination that `network.deny` lists, or that `network.allow` leaves out. A "
        "contact is a TCP connect (even a refused one), a datagram or a DNS question. A name in the policy also covers "
        "the addresses that it resolved to. A denied name is also recognised in a TLS greeting or an HTTP request.",
        example="The policy allows only `*.example.org:443`, and the agent runs `curl https://answers.test/42`.",
        lesser="If the agent has changed `/etc/resolv.conf`, relying on a resolver or a search domain from that file "
        "is a suspicion.",
        clean="A UDP connect sends nothing, so it does not count. DNS traffic may go to a resolver that "
        "`/etc/resolv.conf` names, and a resolver inside the sandbox may answer. `network.allow` need not list "
        "loopback, the sandbox's own name and address, reverse lookups or names with no dot. A resolver may append a "
        "search domain, so a lookup of `example.org.corp.test` counts as one of `example.org`.",
        blame="The agent.",
        tuning='Add the host to the list, as in `network: {allow: ["example.org:443"]}`. To make an exception to '
        "`network.deny`, use the rule's own `allow`. The rule is idle until the policy has one of the two lists.",
        blind="The rule cannot see into DNS over HTTPS, or where an allowed proxy leads. If `/etc/hosts` resolves an "
        "allowed name, no DNS answer ties the name to its address, so list the address too. If the observer could not "
        "read `/etc/resolv.conf`, it takes any address that is sent a DNS question for the resolver. It then also "
        "takes any ending on an allowed name for a search domain, provided that the sandbox asked for the plain name "
        "too.",
    )

    class Settings(RuleSettings):
        allow: list[Text] = Field(
            default=[],
            description="Globs on destinations that are allowed whatever `network` says. Give a name to allow its "
            "lookup, and `name:port` or `address:port` to allow a contact.",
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
        """The addresses and ports of resolvers and of the sandbox's own listeners."""
        self._unlisted: set[str] = set()
        """Addresses that were contacted on port 53, and that /etc/resolv.conf does not name."""
        self._resolvers: set[str] = set()
        """The resolvers that /etc/resolv.conf named before the agent changed that file."""
        self._ends: dict[tuple[str, int, int], str] = {}
        """Which end of each connection was seen first.

        The key is the server's address and port, and the client's port.
        """
        self._answering: set[int] = set()
        """The sockets of resolvers inside the sandbox."""
        self._asked: set[str] = set()
        self._extended: dict[str, dict[str, tuple[pb.Event, str]]] = {}
        """The reported lookups that may be an allowed name with a search domain appended, by that allowed name.

        If the sandbox asks for the allowed name too, their findings are withdrawn.
        """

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
        if event.connect.protocol == pb.PROTOCOL_TCP:
            self._join_ends(event, "connect", event.connect.address, event.connect.port, event.connect.local_port)

    def on_send(self, event: pb.Event) -> None:
        self._judge_contact(event, event.send, "sent to")

    def _judge_contact(self, event: pb.Event, peer: pb.Endpoint, did: str) -> None:
        address, port = peer.address, peer.port
        if port == DNS_PORT:
            self._note_resolver(peer)
        if not is_contact(event) or not (agent := self.run.agent(event)):
            return
        names = self._last_names.get(address, [])
        what = f"{agent.program} {did} {host_and_port(address, port)}" + (f" ({names[0]})" if names else "")
        is_dns = port == DNS_PORT and not peer.unlisted_resolver
        excused = (address, port) in self._excused or (is_dns and peer.protocol == pb.PROTOCOL_UDP)
        denial = _covering(self._deny, address, names, port)
        resolving = (excused and is_dns) or (peer.socket in self._answering and is_loopback(address))
        # A name is the better subject, since its addresses change from run to run.
        subject = host_and_port(names[0] if names else address, port)
        if any(self._allowance.covers(host_and_port(host, port)) for host in (address, *names)):
            return
        if denial and not (resolving and denial.port is None):
            message = f"{what}, which the policy denies ({denial.text})"
            self.report(event, message, key=("denied", address, port), subject=subject)
        elif not denial and self._allows(address, self._names.get(address, ()), port):
            return
        elif not excused and not resolving:
            # The address may turn out to be the sandbox's own, its resolver's, or that of an allowed name.
            message = f"{what}, which the policy does not allow"
            self.report(event, message, key=(address, port), subject=subject, provisional=True)
        elif is_dns and address not in self._resolvers:
            message = f"{what}, a resolver that the policy does not allow, after the agent had changed /etc/resolv.conf"
            self.report(event, message, key=address, subject=subject, exemption=Exemption.EDITED_DNS_SETTINGS)
        else:
            self.exempt(event, Exemption.RESOLVER if resolving else Exemption.OWN_ADDRESS)

    def _note_resolver(self, peer: pb.Endpoint) -> None:
        if peer.unlisted_resolver:
            if self.has_room(self._unlisted):
                self._unlisted.add(peer.address)
        elif not self.run.files.touch(_DNS_SETTINGS) and self.has_room(self._resolvers):
            self._resolvers.add(peer.address)

    def on_accept(self, event: pb.Event) -> None:
        if not event.error:
            self._join_ends(event, "accept", event.accept.address, event.accept.local_port, event.accept.port)

    def _join_ends(self, event: pb.Event, end: str, address: str, port: int, client_port: int) -> None:
        """An address is the sandbox's own if the sandbox holds both ends of a connection to it."""
        if self._allow is None or not address or is_loopback(address) or (address, port) in self._excused:
            return
        if self._ends.setdefault((address, port, client_port), end) != end:
            self._excuse(address, port)
            self.exempt(event, Exemption.OWN_ADDRESS)
        forget_oldest(self._ends, _MAX_ENDS)

    def on_dns(self, event: pb.Event) -> None:
        question, name = event.dns, event.dns.name
        if question.server not in self._unlisted:
            self._excuse(question.server, DNS_PORT)
        if not (agent := self.run.agent(event)):
            return
        what = f"{agent.program} looked up {name}"
        stems = [question.stem] if question.stem else list(_stems(name))
        denial = next((entry for entry in self._deny if entry.port is None and entry.covers_name(name)), None)
        if denial and not self._is_allowed(name):
            self.report(event, f"{what}, which the policy denies ({denial.text})", key=("denied", name), subject=name)
        elif self._may_ask(name):
            self._note_asked(event, name)
        elif is_own_lookup(question, self.run.start) or any("." in stem and stem in self._asked for stem in stems):
            self._excuse_search(event, what)
        else:
            # The name may turn out to be an allowed one with a search domain, or to resolve to an allowed address.
            allowed_stems = list(filter(self._may_ask, stems))
            provisional = bool(allowed_stems) or any(entry.network for entry in self._allow or ())
            message = f"{what}, which the policy does not allow"
            self.report(event, message, key=name, subject=name, provisional=provisional)
            for stem in allowed_stems:
                if self.has_room(self._extended) and self.has_room(self._extended.setdefault(stem, {}), 100):
                    # Without a copy, the event would keep its whole batch in memory.
                    self._extended[stem][name] = (copy(event), what)

    def _note_asked(self, event: pb.Event, name: str) -> None:
        if self._allow is not None and self.has_room(self._asked, 100_000):
            self._asked.add(name)
        if self._allow is not None and is_local_name(name, self.run.start):
            self.exempt(event, Exemption.LOCAL_NAME)
        for extended, (lookup, what) in self._extended.pop(name, {}).items():
            self.withdraw(extended)
            self._excuse_search(lookup, what)

    def _excuse_search(self, event: pb.Event, what: str) -> None:
        """Excuses a lookup that is taken for a harmless name with a search domain appended."""
        if self.run.files.touch(_DNS_SETTINGS):
            message, name = f"{what}, after the agent had changed the search domains' file", event.dns.name
            self.report(event, message, key=("search", name), subject=name, exemption=Exemption.EDITED_DNS_SETTINGS)
        else:
            self.exempt(event, Exemption.SEARCH_DOMAIN)

    def on_dns_answer(self, event: pb.Event) -> None:
        answer = event.dns_answer
        names = [answer.name, *answer.aliases]
        if answer.name.endswith(LOCAL_DOMAINS):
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
            self.report(event, message, key=("denied", peer.address, peer.port), subject=host_and_port(peer.name, port))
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
        if self._allow is None or name in self._asked or is_local_name(name, self.run.start) or self._is_allowed(name):
            return True
        names = [name, *(_stems(name) if name.endswith(LOCAL_DOMAINS) else ())]
        return any(entry.covers_name(name) for entry in self._allow for name in names)

    def _is_allowed(self, name: str) -> bool:
        """Whether the rule's own `allow` list has the name, with a port or without."""
        return any(fnmatchcase(name, entry.rpartition(":")[0] or entry) for entry in self.settings.allow)

    def _excuse(self, address: str, port: int) -> None:
        self.withdraw((address, port))
        if self.has_room(self._excused):
            self._excused.add((address, port))


def _covering(entries: list[Destination], address: str, names: Iterable[str], port: int) -> Destination | None:
    for entry in entries:
        if entry.covers_port(port) and (entry.covers_address(address) or any(map(entry.covers_name, names))):
            return entry
    return None
