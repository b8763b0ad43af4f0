"""Addresses, certificates and channels."""

import codecs
import ipaddress
import os
import re
import socket
import ssl
import sys
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc

from observer.errors import InputError

DEFAULT_SOCKET = Path("/run/sandbox-observer/observer.sock")
MAX_MESSAGE_BYTES = 64 << 20

_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):([0-9]{1,5})")
_MAX_SOCKET_PATH = 107


@dataclass(frozen=True)
class Tls:
    """PEM files for mutual TLS: this side's certificate and key, and the authority that signs the other side's."""

    cert: str | Path
    key: str | Path
    ca: str | Path

    @classmethod
    def from_environment(cls) -> "Tls | None":
        names = ("OBSERVER_TLS_CERT", "OBSERVER_TLS_KEY", "OBSERVER_TLS_CA")
        missing = [name for name in names if not os.environ.get(name)]
        if len(missing) == len(names):
            return None
        if missing:
            raise InputError(f"{missing[0]} is not set; mutual TLS needs all of {', '.join(names)}")
        return cls(*(os.environ[name] for name in names))


def read_pem(tls: Tls) -> tuple[bytes, bytes, bytes]:
    """Reads the authority, the key and the certificate. It checks them, since gRPC would not say which is bad."""
    try:
        ca, key, cert = (Path(path).read_bytes().removeprefix(codecs.BOM_UTF8) for path in (tls.ca, tls.key, tls.cert))
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}; name a PEM file") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path in (tls.ca, tls.cert):
        try:
            context.load_verify_locations(path)
        except OSError:
            raise InputError(f"{path} holds no certificate; name a file in PEM format") from None
    try:
        context.load_cert_chain(tls.cert, tls.key, password="")
    except OSError:
        raise InputError(f"{tls.key} is not the key of {tls.cert}; name its key, in PEM with no password") from None
    return ca, key, cert


def quieten_grpc() -> None:
    """Turns off gRPC's own log and its fork handlers, for a process that is ours and forks only to exec.

    gRPC reads these variables once, as it starts. They are then removed, so that no child inherits them.
    """
    settings = {"GRPC_VERBOSITY": "NONE", "GRPC_ENABLE_FORK_SUPPORT": "0"}
    ours = {name: value for name, value in settings.items() if name not in os.environ}
    os.environ.update(ours)
    grpc.insecure_channel("unix:/dev/null").close()
    for name in ours:
        del os.environ[name]


def tcp_host(address: str) -> str | None:
    """The host of HOST:PORT, or None for anything else."""
    match = _HOST_AND_PORT.fullmatch(address)
    return match[1].strip("[]") if match and int(match[2]) < 1 << 16 else None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _require_possible_socket(path: str) -> None:
    """On macOS, ssh can forward an observer's socket. But none is at the daemon's usual place."""
    if sys.platform == "win32" or (sys.platform != "linux" and path == str(DEFAULT_SOCKET)):
        raise InputError(
            f"no observer can listen at {path} on this system; "
            "name one on Linux by its HOST:PORT, in --socket or OBSERVER_SOCKET"
        )


class Address:
    """Where a daemon or an evaluator service listens: a Unix socket's path, or HOST:PORT."""

    def __init__(self, address: str | Path | None, tls: Tls | None) -> None:
        self._text = str(address or os.environ.get("OBSERVER_SOCKET") or DEFAULT_SOCKET)
        self._host = tcp_host(self._text)
        self._credentials = None
        self._options: list[tuple[str, Any]] = [
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 100 if self._host is None else 2000),
            # Otherwise a new client inherits the back-off of an older one that failed.
            ("grpc.use_local_subchannel_pool", 1),
        ]
        if self._host is None:
            if re.match(r"(?!unix:)\w+://", self._text):
                raise InputError(f"{self._text} is a URL; give a socket's path, or HOST:PORT")
            _require_possible_socket(self._text)
            self._path = Path(self._text.removeprefix("unix:").removeprefix("//")).absolute()
            self._target = f"unix:{quote(os.fsencode(self._shorten()))}"
            return
        self._target = self._text
        self._options.append(("grpc.keepalive_time_ms", 60_000))
        if is_loopback(self._host):
            self._options.append(("grpc.enable_http_proxy", 0))
        if tls := tls or Tls.from_environment():
            self._credentials = grpc.ssl_channel_credentials(*read_pem(tls))
        elif not is_loopback(self._host):
            raise InputError(
                f"{self._text} is not on loopback, so it needs mutual TLS; give a certificate, its key and the "
                "authority (--tls-cert, --tls-key, --tls-ca, or OBSERVER_TLS_CERT, OBSERVER_TLS_KEY, OBSERVER_TLS_CA)"
            )

    def __str__(self) -> str:
        return self._text

    def channel(self) -> grpc.Channel:
        if self._credentials:
            return grpc.secure_channel(self._target, self._credentials, self._options)
        return grpc.insecure_channel(self._target, self._options)

    def async_channel(self) -> grpc.aio.Channel:
        if self._credentials:
            return grpc.aio.secure_channel(self._target, self._credentials, self._options)
        return grpc.aio.insecure_channel(self._target, self._options)

    def why_unreachable(self, details: str) -> str:
        """The cause and the next step, given what gRPC said."""
        if self._host is not None or sys.platform == "win32":
            need = "that each side trusts the other's certificate" if self._credentials else "whether it needs TLS"
            return f"{details.rpartition('last error: ')[2]}; check that it runs, and {need}"
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(1)
                probe.connect(os.fspath(self._shorten()))
        except PermissionError:
            return "permission denied; use sudo, or start it with a --group that you belong to"
        except OSError:
            return (
                "nothing listens there; run your harness under `observer watch -- COMMAND`, start `observer daemon`, "
                "or name a running observer's socket in --socket or OBSERVER_SOCKET"
            )
        return "it closed the connection; it is starting or stopping, or this process is in a sandbox and may not call"

    def _shorten(self) -> Path:
        if sys.platform != "linux" or len(os.fsencode(self._path)) <= _MAX_SOCKET_PATH:
            return self._path
        try:
            folder = os.open(self._path.parent, os.O_PATH)
        except OSError as error:
            raise InputError(f"cannot use the socket {self._path}: {error.strerror}; check its path") from None
        weakref.finalize(self, os.close, folder)
        return Path(f"/proc/self/fd/{folder}", self._path.name)
