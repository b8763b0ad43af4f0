"""How to listen, where to forward, and what to keep."""

from dataclasses import dataclass, field
from pathlib import Path

from observer.client.transport import Address, Tls, is_loopback, read_pem, tcp_host
from observer.errors import InputError
from observer.store import Retention
from observer.telemetry import Telemetry


@dataclass(frozen=True, kw_only=True)
class ServiceOptions:
    """Each field is the command-line option of that name; `group` is a gid."""

    socket: Path | None = None
    group: int | None = None
    listen: str | None = None
    insecure_loopback: bool = False
    tls: Tls | None = None
    forward: str | None = None
    give_up_after: float | None = None
    retention: Retention = field(default_factory=Retention)
    telemetry: Telemetry = field(default_factory=Telemetry)

    def __post_init__(self) -> None:
        if self.tls:
            read_pem(self.tls)
        if self.forward:
            Address(self.forward, self.tls)
        if self.listen is None:
            return
        host = tcp_host(self.listen)
        if host is None:
            raise InputError(f"--listen {self.listen} is not HOST:PORT; write it like 0.0.0.0:7443 or [::1]:7443")
        if self.insecure_loopback and not is_loopback(host):
            raise InputError(f"--listen {self.listen} is not on loopback; drop --insecure-loopback and use mutual TLS")
        if not self.insecure_loopback and not self.tls:
            other = ", or --insecure-loopback to let in any process on this host" if is_loopback(host) else ""
            raise InputError(f"--listen {self.listen} needs mutual TLS; give --tls-cert, --tls-key and --tls-ca{other}")
