"""`observer evaluator`: take runs from daemons, judge them, and serve the verdicts."""

import functools
import signal
from pathlib import Path

import click
import structlog

from observer import logs
from observer.cli.configuration import configurable
from observer.cli.serving import serving_options
from observer.policy import load_policy
from observer.service import Options, serve_evaluator
from observer.service.systemd import notify_ready
from observer.store import open_store

log = structlog.get_logger()

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


@configurable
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
    with serve_evaluator(open_store(out), chosen, serving) as server:
        log.info("ready", socket=str(server.socket), port=server.port, out=str(out))
        notify_ready()
        signal.sigwait(_STOP_SIGNALS)
