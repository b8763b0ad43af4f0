"""The options that `run`, `watch` and `daemon` share."""

import functools
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from observer.capture import prerequisites, probes
from observer.capture.calls import parse_syscalls
from observer.capture.user_probes import read_sources
from observer.cli.options.connecting import Command, with_options
from observer.cli.options.serving import serving_options
from observer.daemon.session import Plan
from observer.daemon.sizing import Sizes, sizes_for_host
from observer.errors import InputError
from observer.policy import load_policy
from observer.policy.loader import load_over_profile, read_start
from observer.sandboxes import cgroups, limits, signals
from observer.sandboxes.invoker import invoker, rights_of
from observer.sandboxes.sandbox import Discovery
from observer.sandboxes.selector import Selector

if TYPE_CHECKING:
    import docker

# All words from the first that is not an option belong to the user's command.
TAKES_A_COMMAND = {"allow_interspersed_args": False}

check_option = click.option(
    "--check", is_flag=True, help="Exit with the gate (0 pass, 1 fail, 3 inconclusive), not with COMMAND's status."
)

_PLANNING = (
    click.option("--policy", metavar="POLICY", help="A policy file, or a built-in profile's name.  [default: default]"),
    click.option(
        "--out", type=Path, default="observer-runs", show_default=True, metavar="DIR", help="Where to keep the runs."
    ),
    click.option(
        "--syscalls", default="", metavar="NAME,...|all", help="Also record these system calls, with results."
    ),
    click.option("--capture-output", is_flag=True, help="Also record the first 256 KiB of each step's output."),
    click.option("--capture-files", is_flag=True, help="Also keep the text of the files that the agent changed."),
    click.option(
        "--on-violation",
        type=click.Choice(["pause", "kill"], case_sensitive=False),
        help="Stop a sandbox at its first certain violation.",
    ),
    click.option("--probe", type=Path, multiple=True, metavar="FILE.c", help="Also load your own probe, with BCC."),
    click.option("--cgroup-parent", metavar="CGROUP", help="Observe nothing outside this cgroup (v2)."),
    click.option(
        "--workers",
        type=click.IntRange(0, 256),
        metavar="N",
        help="Processes that record and judge; 0 uses none.  [default: one for every 4 cores, at least 2; for run, 0]",
    ),
    click.option("--ring-kib", type=click.IntRange(64, 1 << 20), hidden=True),
    click.option("--queue-kib", type=click.IntRange(64), hidden=True),
    click.option("--stall-seconds", type=click.IntRange(2), hidden=True),
)
_SELECTING = (
    click.option(
        "--label", "labels", multiple=True, metavar="K[=V]", help="Containers with this label. If repeated, with all."
    ),
    click.option(
        "--name", "names", multiple=True, metavar="GLOB", help="Containers whose name matches. May be repeated."
    ),
    click.option(
        "--image", "images", multiple=True, metavar="GLOB", help="Containers whose image matches. May be repeated."
    ),
    click.option("--all", "everything", is_flag=True, help="Every container of the engine."),
)


def plan_options(command: Command) -> Command:
    """Passes `plan: Plan`, once the input and the machine have been checked."""

    @functools.wraps(command)
    def wrapper(policy: str | None, out: Path, syscalls: str, capture_output: bool, **arguments: Any) -> Any:
        user = invoker()
        try:
            Path.cwd()
        except OSError as error:
            raise InputError(f"cannot use the working folder: {error.strerror}; change to one that exists") from None

        def read(path: Path) -> bytes:
            with rights_of(user):
                return read_start(path)

        if harness := arguments.get("harness"):
            chosen = load_over_profile(harness.profile(arguments["argv"]), policy, read)
        else:
            chosen = load_policy(policy, read)
        with rights_of(user):
            sources = read_sources(arguments.pop("probe"))
        capture = probes.ProbeOptions(
            syscalls=parse_syscalls(syscalls), capture_output=capture_output, user_probes=sources
        )
        prerequisites.require()
        sizes = _sizes(*(arguments.pop(name) for name in ("workers", "ring_kib", "queue_kib", "stall_seconds")))
        parent = cgroups.named(name) if (name := arguments.pop("cgroup_parent")) else None
        signals.hold()
        plan = Plan(chosen, out, user, parent, sizes, capture, arguments.pop("serving"), arguments.pop("capture_files"))
        plan = replace(plan, on_violation=arguments.pop("on_violation"))
        return command(plan=plan, **arguments)

    return with_options(serving_options(wrapper), _PLANNING)


def _sizes(workers: int | None, ring_kib: int | None, queue_kib: int | None, stall_seconds: int | None) -> Sizes:
    if workers is None and click.get_current_context().command.name == "run":
        workers = 0  # One sandbox can keep only one worker busy.
    limits.raise_open_files()
    sizes = sizes_for_host(workers)
    return replace(
        sizes,
        ring_bytes=1 << (ring_kib << 10).bit_length() - 1 if ring_kib else sizes.ring_bytes,
        queue_bytes=queue_kib << 10 if queue_kib else sizes.queue_bytes,
        stall_seconds=stall_seconds or sizes.stall_seconds,
    )


def selector_options(command: Command) -> Command:
    """Passes `selector: Selector`. It takes in `namespaces` too, for a command that has that option."""

    @functools.wraps(command)
    def wrapper(
        labels: tuple[str, ...], names: tuple[str, ...], images: tuple[str, ...], everything: bool, **arguments: Any
    ) -> Any:
        if (harness := arguments.get("harness")) and not (names or everything):
            names = harness.containers
        selector = Selector(labels, names, images, arguments.pop("namespaces", ()))
        if everything == (selector != Selector()):
            problem = "--all leaves nothing to select" if everything else "no containers are selected"
            choices = "--harness, --all," if "harness" in arguments and not everything else "either --all,"
            raise InputError(f"{problem}; give {choices} or any of --label, --name and --image")
        return command(selector=selector, **arguments)

    return with_options(wrapper, _SELECTING)


def docker_discovery(client: "docker.APIClient", selector: Selector) -> Callable[[ExitStack], Discovery]:
    from observer.sandboxes.docker.discovery import DockerDiscovery

    return lambda stack: stack.enter_context(closing(DockerDiscovery(client, selector)))
