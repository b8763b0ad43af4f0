"""`observer watch`: the sidecar of one benchmark command."""

import click

from observer import logs
from observer.cli.collector import RunCollector
from observer.cli.options.observing import (
    TAKES_A_COMMAND,
    check_option,
    docker_discovery,
    plan_options,
    selector_options,
)
from observer.daemon.session import Plan, observing
from observer.sandboxes.command import run_command
from observer.sandboxes.docker import engine
from observer.sandboxes.selector import Selector
from observer.v1.events_pb2 import RunEnd


@click.command("watch", context_settings=TAKES_A_COMMAND)
@selector_options
@check_option
@plan_options
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...")
def command(plan: Plan, selector: Selector, check: bool, argv: tuple[str, ...]) -> int:
    """Observe the selected containers while COMMAND runs.

    COMMAND, the benchmark, is not recorded. It finds the observer through OBSERVER_SOCKET, and under sudo
    it runs as the user who invoked it.
    """
    logs.configure("warning")
    discover = docker_discovery(engine.connect(), selector)
    runs = RunCollector(plan.open_store())
    with observing(plan, runs.store, runs.collect, discover) as (daemon, socket):

        def interrupted() -> None:
            if not runs.has_missed_some:
                runs.has_missed_some = True
                daemon.interrupt()

        status = run_command(argv, plan.user, environment={"OBSERVER_SOCKET": str(socket)}, interrupted=interrupted)
        daemon.stop(RunEnd.REASON_COMMAND_ENDED)
    runs.has_missed_some |= daemon.has_unidentified_containers
    return runs.report(status, check=check)
