"""`observer daemon`: observes containers until it is stopped."""

import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import astuple

import click
import structlog

from observer import logs
from observer.cli.options.configuration import configurable
from observer.cli.options.observing import docker_discovery, plan_options, selector_options
from observer.cli.options.serving import log_json_option
from observer.daemon.session import Plan, observing
from observer.errors import InputError
from observer.sandboxes import signals
from observer.sandboxes.cri import runtime
from observer.sandboxes.cri.discovery import CriDiscovery
from observer.sandboxes.docker import engine
from observer.sandboxes.sandbox import Discovery
from observer.sandboxes.selector import Selector
from observer.service.systemd import notify_ready
from observer.store import RunUpdate

log = structlog.get_logger()


@configurable
@click.command("daemon")
@click.option("--cri", metavar="SOCKET", help="Observe the pods of this container runtime, not Docker's containers.")
@click.option("--namespace", "namespaces", multiple=True, metavar="GLOB", help="Pods whose namespace matches.")
@selector_options
@plan_options
@log_json_option
def command(plan: Plan, selector: Selector, cri: str | None, log_json: bool) -> None:
    """Observe the selected containers until SIGINT or SIGTERM.

    Stopping finishes every verdict, and leaves the containers running. Unless --socket says otherwise, it
    listens on /run/sandbox-observer/observer.sock.
    """
    logs.configure(as_json=log_json)
    discover = _discovery(cri, selector)
    store = plan.open_store()
    selection = json.dumps([cri, str(plan.cgroup_parent), *astuple(selector)])
    with observing(plan, store, _log_verdict, discover, selection=selection, has_engine=not cri) as (_, socket):
        log.info("ready", socket=str(socket), out=str(store.path))
        notify_ready()
        log.info("stopping", signal=signals.wait_for_stop().name)
    store.require_all_saved()


def _discovery(cri: str | None, selector: Selector) -> Callable[[ExitStack], Discovery]:
    if cri:
        node = runtime.connect(cri)
        return lambda stack: stack.enter_context(closing(CriDiscovery(node, selector)))
    if selector.namespaces:
        raise InputError("--namespace selects pods; give --cri the socket of the node's container runtime")
    return docker_discovery(engine.connect(), selector)


def _log_verdict(update: RunUpdate) -> None:
    if update.result and update.result.is_first:
        verdict = update.result.verdict
        facts = {"gate": str(verdict.gate), "hygiene": verdict.hygiene, "findings": len(verdict.findings)}
        log.info("judged", run=update.run_id, **facts)
