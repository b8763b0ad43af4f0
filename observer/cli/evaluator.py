"""`observer evaluator`: take runs from daemons, judge them, and serve the verdicts."""

import functools
import os
import signal
from pathlib import Path

import click
import structlog

from observer import logs
from observer.cli.serving import serving_options
from observer.errors import InputError
from observer.policy import load_policy
from observer.service import Options, serve_evaluator
from observer.store import RunStore

log = structlog.get_logger()

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


@click.command("evaluator")
@click.option(
    "--out",
    type=Path,
    default="observer-runs",
    show_default=True,
    metavar="DIR",
    help="Where to keep the runs. It must not be a daemon's folder too.",
)
@click.option("--policy", metavar="POLICY", help="Judge under this file or profile, not the one that each run brings.")
@functools.partial(serving_options, forwarding=False)
@click.option("--log-json", is_flag=True, help="Log one JSON object a line.")
def command(out: Path, policy: str | None, serving: Options, log_json: bool) -> None:
    """Take runs from daemons, judge them, and serve the verdicts. Needs no root.

    Daemons send their runs with --forward. Unless --socket says otherwise, it listens on
    DIR/.evaluator/observer.sock.
    """
    logs.configure(as_json=log_json)
    # Blocked before any thread starts, so that only `sigwait` receives them.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    chosen = None if policy is None else load_policy(policy)
    with serve_evaluator(_open_store(out), chosen, serving) as server:
        log.info("ready", socket=str(server.socket), port=server.port, out=str(out))
        signal.sigwait(_STOP_SIGNALS)


def _open_store(out: Path) -> RunStore:
    try:
        out.mkdir(parents=True, exist_ok=True)
        folder = os.open(out, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(f"cannot keep runs in {out}: {error.strerror}; choose another --out") from None
    if not os.access(out, os.W_OK | os.X_OK):
        raise InputError(f"cannot keep runs in {out}: it is not writable; choose another --out")
    return RunStore(folder, out, None)
