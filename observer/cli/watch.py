"""`observer watch`: observes the containers of one benchmark command."""

from collections.abc import Callable
from contextlib import ExitStack

import click

from observer import logs
from observer.cli.collector import RunCollector
from observer.cli.options.harness import harness_option
from observer.cli.options.observing import (
    TAKES_A_COMMAND,
    check_option,
    docker_discovery,
    plan_options,
    selector_options,
)
from observer.cli.watch_summary import print_summary
from observer.daemon.session import Plan, observing
from observer.integrations.harnesses import Harness
from observer.integrations.launch import Launch, launching
from observer.sandboxes.command import run_command
from observer.sandboxes.docker import engine
from observer.sandboxes.invoker import rights_of
from observer.sandboxes.sandbox import Discovery
from observer.sandboxes.selector import Selector
from observer.v1.events_pb2 import RunEnd


@click.command("watch", context_settings=TAKES_A_COMMAND)
@harness_option
@selector_options
@check_option
@click.option(
    "--retry", is_flag=True, help="Let each trial replace its earlier attempt in --out, whose recordings are kept."
)
@plan_options
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...")
def command(
    plan: Plan, harness: Harness | None, selector: Selector, check: bool, retry: bool, argv: tuple[str, ...]
) -> int:
    """Observe the selected containers while COMMAND runs.

    COMMAND, the benchmark, is not recorded. It finds the observer through OBSERVER_SOCKET, and under sudo
    it runs as the user who invoked it. The containers of a known harness need no selector:

    \b
        sudo -E observer watch -- harbor run --path tasks --agent oracle
    """
    logs.configure("warning")
    discover = docker_discovery(engine.connect(), selector)
    runs = RunCollector(plan.open_store())
    with launching(harness, argv, plan.out, plan.user) as launch:
        status = _observe(plan, discover, runs, launch, retry=retry)
        if harness is None:
            runs.print_verdicts()
        runs.store.require_all_saved()
        with rights_of(plan.user):
            gates = print_summary(launch, runs, selector, status)
    # A plugin knows of trials that never got a container, and of marks that were lost.
    return runs.exit_status(status, check=check, more_gates=gates if harness else ())


def _observe(
    plan: Plan, discover: Callable[[ExitStack], Discovery], runs: RunCollector, launch: Launch, *, retry: bool
) -> int:
    with observing(plan, runs.store, runs.collect, discover, retry=retry) as (daemon, socket):

        def interrupted() -> None:
            if not runs.has_missed_some:
                runs.has_missed_some = True
                daemon.interrupt()

        environment = launch.environment | {"OBSERVER_SOCKET": str(socket)}
        status = run_command(launch.argv, plan.user, environment=environment, interrupted=interrupted)
        daemon.stop(RunEnd.REASON_COMMAND_ENDED)
    runs.has_missed_some |= daemon.has_unidentified_containers
    return status
