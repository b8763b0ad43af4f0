"""`observer daemon`: the sidecar as a service."""

import signal

import click
import structlog

from observer import logs
from observer.cli.observing import docker_discovery, plan_options, selector_options
from observer.daemon.session import Plan, observing
from observer.evaluator import Verdict
from observer.sandboxes import engine, signals
from observer.sandboxes.selector import Selector
from observer.store import Run

log = structlog.get_logger()


@click.command("daemon")
@selector_options
@plan_options
@click.option("--log-json", is_flag=True, help="Log one JSON object a line.")
def command(plan: Plan, selector: Selector, log_json: bool) -> None:
    """Observe the selected containers until SIGINT or SIGTERM.

    Stopping finishes every verdict, and leaves the containers running. Unless --socket says otherwise, it
    listens on /run/sandbox-observer/observer.sock.
    """
    logs.configure(as_json=log_json)
    discover = docker_discovery(engine.connect(), selector)
    store = plan.open_store()
    with observing(plan, store, _judged, discover, lasting=True) as (_, socket):
        log.info("ready", socket=str(socket), out=str(store.path))
        log.info("stopping", signal=signal.Signals(signal.sigwait(signals.STOPPING)).name)


def _judged(run: Run, verdict: Verdict) -> None:
    log.info("judged", run=run.id, gate=str(verdict.gate), hygiene=verdict.hygiene, findings=len(verdict.findings))
