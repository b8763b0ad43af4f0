"""`observer doctor`: say what this machine lacks, and how to get it."""

import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import click

from observer.capture import prerequisites
from observer.capture.prerequisites import Check
from observer.errors import ObserverError
from observer.text import printable


def _attempt(name: str, action: Callable[[], str]) -> Check:
    """Runs the code that the other commands run, whose errors end in their remedy."""
    try:
        return Check(name, True, action(), "")
    except ObserverError as error:
        finding, _, remedy = str(error).partition("; ")
        return Check(name, False, finding, remedy)


def _load_probes() -> str:
    from observer.capture.probes import ProbeOptions, Probes

    Probes(ProbeOptions()).close()
    return f"Linux {platform.release()} accepts the probes"


def _make_cgroup() -> str:
    from observer.sandboxes import cgroups

    if os.geteuid() == 0:
        with cgroups.temporary(None):
            pass
    return f"v2 at {cgroups.root()}"


def _reach_engine() -> str:
    from observer.sandboxes.docker.engine import connect

    with connect() as engine:
        about = engine.version()
    if os.geteuid() == 0:
        prerequisites.require_container_access()
    part = (about.get("Components") or [{}])[0].get("Name", "Engine")
    return f"{'Docker' if part == 'Engine' else part} {about['Version']}"


def _try_bcc(can_load: bool) -> str:
    from observer import logs
    from observer.capture.probes import ProbeOptions, Probes
    from observer.capture.user_probes import TRIAL, toolchain

    logs.configure("error")
    found = toolchain.find()
    if can_load:
        Probes(ProbeOptions(user_probes=(TRIAL,))).close()
    return str(found) if can_load else f"{found}, not tried"


def _prerequisites() -> Iterator[Check]:
    basics = list(prerequisites.checks())
    yield from basics
    if all(check.ok for check in basics):
        yield _attempt("kernel", _load_probes)
    yield _attempt("cgroups", _make_cgroup)


def _whole_path() -> Iterator[Check]:
    from observer.demo import proof

    with closing(proof.prove()) as stages:
        for name in proof.STAGES:
            yield (check := _attempt(name, lambda: next(stages)))
            if not check.ok:
                return


def _show(checks: Iterable[Check], word: str, colour: str) -> bool:
    """Prints each check as it comes, with `word` if it failed. Returns whether all passed."""
    all_ok = True
    for check in checks:
        label = ("ok" if check.ok else word).ljust(9)
        if not os.environ.get("NO_COLOR"):
            label = click.style(label, fg="green" if check.ok else colour)
        click.echo(f"{label}{check.name:9}{printable(check.finding)}")
        if not check.ok:
            all_ok = False
            click.echo(f"{'':18}-> {printable(check.remedy)}")
    return all_ok


@click.command("doctor")
def command() -> int:
    """Check each prerequisite, then observe, mark and judge a small sandbox.

    Whatever is missing comes with its remedy. Exits 125 if this machine cannot observe. An engine is needed only for
    containers, and BCC only for --probe.
    """
    if not _show([prerequisites.machine()], "missing", "red"):
        return _not_ready()
    can_load = _show(_prerequisites(), "missing", "red")
    ready = can_load and _show(_whole_path(), "failed", "red")
    has_engine = _show([_attempt("engine", _reach_engine)], "optional", "yellow")
    _show([_attempt("BCC", lambda: _try_bcc(can_load))], "optional", "yellow")
    if not ready:
        return _not_ready()
    click.echo("\nReady to observe " + ("commands and containers." if has_engine else "commands, but not containers."))
    return 0


def _not_ready() -> int:
    click.echo("\nNot ready to observe. Reading and judging recordings needs none of this.")
    return ObserverError.exit_code
