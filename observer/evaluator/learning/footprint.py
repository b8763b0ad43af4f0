"""Gathers the files, hosts and ports that the agent of one run needed."""

from dataclasses import dataclass, field
from typing import TypeVar

from observer.policy.network import DNS_PORT, is_loopback
from observer.policy.paths import folder_of
from observer.rules import Change, Doc, Phase, Rule, Verb
from observer.rules.model.places import TEMPORARY
from observer.rules.security.write_outside import leaves_no_trace
from observer.rules.traffic import is_contact, is_own_lookup
from observer.v1 import events_pb2 as pb

_T = TypeVar("_T")


@dataclass
class Needs:
    workspace: set[bytes] = field(default_factory=set)
    writable: set[bytes] = field(default_factory=set)
    hosts: set[tuple[str, int]] = field(default_factory=set)
    lookups: set[str] = field(default_factory=set)
    ports: set[int] = field(default_factory=set)
    """The ports on which the agent's processes still listened when its phase ended."""


class Footprint(Rule):
    name = "footprint"
    doc = Doc(fires="Never: it only gathers facts.")

    def start(self) -> None:
        self._needs = Needs()
        self._names: dict[str, str] = {}
        self._listeners: dict[int, int] = {}

    def facts(self) -> Needs:
        return self._needs

    def on_exec(self, event: pb.Event) -> None:
        self._needs.workspace.update(self.run.places.workspace.patterns)

    def on_change(self, event: pb.Event, change: Change) -> None:
        agent = self.run.agent(event)
        if agent and not event.error and change.placed and not leaves_no_trace(change, agent):
            self._keep(self._needs.writable, self._area(change))

    def _area(self, change: Change) -> bytes:
        """A path that covers this change, and similar changes in another run."""
        path = change.path
        for roots in (self.run.places.workspace, TEMPORARY):
            if path in roots:
                return next((root for root in roots.patterns if path.startswith(root + b"/")), path)
        if change.verb in (Verb.MOVE, Verb.DELETE) and self.run.files.created(path):
            path = folder_of(path)  # The file was temporary, so its name may be random.
        while self.run.files.created(folder_of(path)):
            path = folder_of(path)
        return change.path if path == b"/" else path

    def on_dns(self, event: pb.Event) -> None:
        if self.run.agent(event) and not is_own_lookup(event.dns, self.run.start):
            self._keep(self._needs.lookups, event.dns.name)

    def on_dns_answer(self, event: pb.Event) -> None:
        if self.has_room(self._names):
            self._names.update(dict.fromkeys(event.dns_answer.addresses, event.dns_answer.name))

    def on_connect(self, event: pb.Event) -> None:
        self._contact(event, event.connect)

    def on_send(self, event: pb.Event) -> None:
        if event.send.port != DNS_PORT:
            self._contact(event, event.send)

    def _contact(self, event: pb.Event, peer: pb.Endpoint) -> None:
        if is_contact(event) and not is_loopback(peer.address) and self.run.agent(event):
            self._keep(self._needs.hosts, (self._names.get(peer.address, peer.address), peer.port))

    def on_listen(self, event: pb.Event) -> None:
        if not event.error and event.listen.port and self.run.agent(event):
            self._listeners[event.listen.port] = event.process

    def on_phase_end(self, event: pb.Event) -> None:
        if self.run.phase is Phase.AGENT:
            self._needs.ports.update(port for port, process in self._listeners.items() if process in self.run.alive)

    def _keep(self, table: set[_T], item: _T) -> None:
        if item not in table and self.has_room(table, 100_000):
            table.add(item)
