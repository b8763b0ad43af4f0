"""`observer evaluator`: take runs from daemons, judge them, and serve the verdicts."""

import functools
from pathlib import Path

import click
import structlog

from observer import logs
from observer.cli.options.configuration import configurable
from observer.cli.options.serving import log_json_option, serving_options
from observer.policy import load_policy
from observer.sandboxes import signals
from observer.service import ServiceOptions, serve_evaluator
from observer.service.systemd import notify_ready
from observer.store import open_store

log = structlog.get_logger()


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
@click.option("--policy", metavar="POLICY", help="Judge under this file or profile, instead of each run's own policy.")
@functools.partial(serving_options, forwarding=False)
@log_json_option
def command(out: Path, policy: str | None, serving: ServiceOptions, log_json: bool) -> None:
    """Run the evaluator service, which judges the runs of daemons and serves the verdicts. Needs no root.

    Daemons send their runs with --forward. Unless --socket says otherwise, it listens on DIR/.evaluator/observer.sock.
    """
    logs.configure(as_json=log_json)
    signals.hold()
    chosen = None if policy is None else load_policy(policy)
    with serve_evaluator(open_store(out), chosen, serving) as server:
        log.info("ready", socket=str(server.socket), port=server.port, out=str(out))
        notify_ready()
        log.info("stopping", signal=signals.wait_for_stop().name)
