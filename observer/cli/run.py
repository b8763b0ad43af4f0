"""`observer run`: one command as a sandbox."""

import os
from dataclasses import replace

import click

from observer import logs
from observer.cli.collector import RunCollector
from observer.cli.options.observing import TAKES_A_COMMAND, check_option, docker_discovery, plan_options
from observer.daemon.session import Plan, observing
from observer.errors import ObserverError
from observer.sandboxes import cgroups
from observer.sandboxes.command import run_command
from observer.sandboxes.sandbox import Sandbox, new_run_id
from observer.sandboxes.selector import Selector
from observer.text import decode
from observer.v1.events_pb2 import Environment, RunEnd, RunStart

# Helpers such as multiprocessing's resource tracker outlive their parent by a moment, but are not leftovers.
_GRACE_SECONDS = 0.5


@click.command("run", context_settings=TAKES_A_COMMAND)
@click.option("--image", metavar="IMAGE", help="Run COMMAND in a new container of this image.")
@click.option("--trial", default="", metavar="ID", help="The trial that the run belongs to.")
@check_option
@plan_options
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...")
def command(plan: Plan, image: str | None, trial: str, check: bool, argv: tuple[str, ...]) -> int:
    """Run COMMAND as a sandbox, and judge it.

    With --image it runs in a new container. Otherwise it runs here, in a cgroup of its own, and under
    sudo as the user who invoked it. It keeps its input, terminal, signals and exit status.
    """
    logs.configure("warning")
    trial = decode(os.fsencode(trial))
    runs, status = _in_cgroup(plan, trial, argv) if image is None else _in_container(plan, image, trial, argv)
    if not runs.gates:
        raise ObserverError("the container was not observed; check that the engine puts it below --cgroup-parent")
    return runs.report(status, check=check)


def _in_cgroup(plan: Plan, trial: str, argv: tuple[str, ...]) -> tuple[RunCollector, int]:
    runs = RunCollector(store := plan.open_store())
    name = decode(os.fsencode(os.path.basename(argv[0])))
    start = RunStart(run_id=new_run_id(name), name=name, trial=trial, workdir=os.getcwdb())
    with cgroups.temporary(plan.cgroup_parent) as cgroup, observing(plan, store, runs.collect) as (daemon, _):
        daemon.add(Sandbox(start, Environment(), cgroup), os.getpid())

        def interrupted() -> None:
            if cgroups.is_frozen(cgroup):  # A paused command could not act on the signal.
                cgroups.kill(cgroup)

        status = run_command(argv, plan.user, cgroup=cgroup, hide=store.path / start.run_id, interrupted=interrupted)
        daemon.stop(RunEnd.REASON_COMMAND_ENDED, _GRACE_SECONDS)
    return runs, status


def _in_container(plan: Plan, image: str, trial: str, argv: tuple[str, ...]) -> tuple[RunCollector, int]:
    # These are slow to import, and not needed without a container.
    from observer.sandboxes.docker import engine
    from observer.sandboxes.docker.command import ContainerCommand

    client = engine.connect()
    runs = RunCollector(store := plan.open_store())
    container = ContainerCommand(image, argv, {"observer.trial": trial} if trial else {})
    try:
        plan = replace(plan, capture=replace(plan.capture, only_container=container.id))
        discover = docker_discovery(client, Selector(container_id=container.id))
        with observing(plan, store, runs.collect, discover) as (daemon, _):
            status = container.run()
            daemon.stop(RunEnd.REASON_COMMAND_ENDED, _GRACE_SECONDS)
    finally:
        container.remove()
    return runs, status
