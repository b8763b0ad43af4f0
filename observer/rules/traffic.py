"""Tells the network events that reach out of a sandbox from those that do not."""

from observer.policy.network import parse_address
from observer.v1 import events_pb2 as pb

LOCAL_DOMAINS = (".local", ".internal", ".localdomain")


def is_contact(event: pb.Event) -> bool:
    """Whether the event sent a packet: a TCP connect, even a failed one, or a datagram. A UDP connect sends nothing."""
    if event.HasField("send"):
        return bool(event.send.address)
    return event.connect.protocol == pb.PROTOCOL_TCP and not event.connect.deferred


def is_own_lookup(question: pb.DnsQuestion, start: pb.RunStart) -> bool:
    """Whether a DNS question names no outside host, even with a search domain appended.

    Libraries ask these unbidden.
    """
    if is_local_name(question.name, start):
        return True
    if question.stem:
        return question.stem in ("localhost", *_own_names(start))
    first, _, domain = question.name.partition(".")
    return first in _own_names(start) or (first == "localhost" and f".{domain}".endswith(LOCAL_DOMAINS))


def _own_names(start: pb.RunStart) -> tuple[str, ...]:
    return start.container_id[:12], start.host.lower().partition(".")[0]


def is_local_name(name: str, start: pb.RunStart) -> bool:
    """Whether the name is the sandbox's own, an address, a reverse lookup or a name with no dot."""
    return (
        "." not in name
        or name in (start.host.lower(), "localhost.localdomain")
        or name.endswith((".in-addr.arpa", ".ip6.arpa", ".localhost"))
        or parse_address(name) is not None
    )
