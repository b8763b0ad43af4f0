"""Which observer `tail` and `top` follow, when no socket is named."""

import contextlib
import os
import shlex
import sys
from datetime import datetime
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.client import Client, NotFound
from observer.client.local import RUNTIME_VARIABLE, is_usual, local_sockets, runtime_folders
from observer.client.transport import DEFAULT_SOCKET
from observer.errors import InputError, ObserverError
from observer.text import clip, printable
from observer.views.words import counted

_ANSWER_SECONDS = 5
_NAMES_SHOWN = 3


def choose_socket(target: str | None, trial: str | None) -> Path:
    """Picks the only observer, or the only one with the runs asked for, or the daemon. Otherwise it asks the user."""
    if sys.platform != "linux":
        raise InputError("observers run only on Linux; name a folder of runs, or an observer's HOST:PORT in --socket")
    from observer.sandboxes.invoker import invoker

    user = invoker()
    sockets = local_sockets({0, os.geteuid(), *([user.uid] if user else [])})
    if not sockets:
        if not os.environ.get(RUNTIME_VARIABLE) and os.path.lexists(DEFAULT_SOCKET.parent):
            # Only root can have made this folder. Connecting either works for its group, or gives a useful error.
            return DEFAULT_SOCKET
        raise ObserverError(
            f"found no observer of yours in {' or '.join(map(str, runtime_folders()))}; start `observer watch` or "
            "`observer daemon`, use sudo if root started it, or name its socket in --socket or OBSERVER_SOCKET"
        )
    if len(sockets) > 1 and (target or trial):
        sockets = [path for path in sockets if _has_runs(path, target, trial)] or sockets
    if len(sockets) == 1:
        return sockets[0]
    if daemon := next(filter(is_usual, sockets), None):
        others = " or ".join(_flag(path) for path in sockets if path != daemon)
        complain(f"following the daemon; for another observer, give {others}")
        return daemon
    return _ask(sockets)


def names_a_trial(client: Client, name: str) -> bool:
    """Whether the name is a trial's and not a sandbox's. If it could be either, the sandbox wins."""
    try:
        client.verdict(name, wait="none")
    except NotFound:
        if client.runs(trial=name):
            return True
        raise NotFound(
            f"no sandbox or trial {name[:200]!r} has been observed; check the name and the observer's selectors, "
            "or wait for a trial that is yet to begin with --trial"
        ) from None
    return False


def _has_runs(path: Path, target: str | None, trial: str | None) -> bool:
    with contextlib.suppress(ObserverError), Client(path, timeout=_ANSWER_SECONDS) as client:
        if not target:
            return bool(client.runs(trial=trial))
        names_a_trial(client, target)
        return True
    return False


def _ask(sockets: list[Path]) -> Path:
    lines = [f"{_flag(path)}  {_summary(path)}" for path in sockets]
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("\n  ".join([f"{len(sockets)} observers are running; choose one:", *lines]))
    click.echo(f"{len(sockets)} observers are running:", err=True)
    for number, line in enumerate(lines, 1):
        click.echo(f"{number:3}  {line}", err=True)
    chosen: int = click.prompt("Follow which", type=click.IntRange(1, len(sockets)), err=True)
    return sockets[chosen - 1]


def _flag(path: Path) -> str:
    return printable(f"--socket {shlex.quote(str(path))}")


def _summary(path: Path) -> str:
    """What tells one observer from another: when it started, and what it is observing."""
    try:
        started = datetime.fromtimestamp(path.lstat().st_mtime)
        with Client(path, timeout=_ANSWER_SECONDS) as client:
            runs = client.runs(live_only=True)
    except (OSError, ObserverError):
        return "does not answer"
    names = list(dict.fromkeys(clip(printable(run.trials[-1] if run.trials else run.name), 40) for run in runs))
    listed = ", ".join(names[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN))
    return f"since {started:%H:%M:%S}, {counted(len(runs), 'live run')}" + f": {listed}" * bool(listed)
