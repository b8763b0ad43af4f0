"""Options shared by the commands that call a daemon or an evaluator service."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from observer.client import Client, Tls
from observer.client.transport import quieten_grpc
from observer.errors import InputError

Command = Callable[..., Any]

_TLS_FILES = {
    "cert": "This side's certificate for mutual TLS, in PEM.",
    "key": "The certificate's private key.",
    "ca": "The authority that signs the other side's certificates.",
}


def with_options(command: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    """Applies options so that the help lists them in this order."""
    return functools.reduce(lambda decorated, option: option(decorated), reversed(options), command)


def tls_options(command: Command) -> Command:
    """Passes `tls: Tls | None`."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> Any:
        files = {name: arguments.pop(f"tls_{name}") for name in _TLS_FILES}
        missing = [name for name, path in files.items() if path is None]
        if 0 < len(missing) < len(files):
            raise InputError(f"--tls-{missing[0]} is missing; mutual TLS needs --tls-cert, --tls-key and --tls-ca")
        return command(tls=None if missing else Tls(**files), **arguments)

    options = [
        click.option(f"--tls-{name}", type=Path, metavar="FILE", envvar=f"OBSERVER_TLS_{name.upper()}", help=text)
        for name, text in _TLS_FILES.items()
    ]
    return with_options(wrapper, options)


def client_options(command: Command) -> Command:
    """Passes `client: Client`, which is open while the command runs and connects on its first call."""

    @click.option(
        "--socket",
        metavar="PATH",
        help="The observer's socket, or HOST:PORT. Default: OBSERVER_SOCKET, or else the daemon's usual socket.",
    )
    @tls_options
    @functools.wraps(command)
    def wrapper(socket: str | None, tls: Tls | None, **arguments: Any) -> Any:
        quieten_grpc()
        with Client(socket, tls=tls) as client:
            return command(client=client, **arguments)

    return wrapper
