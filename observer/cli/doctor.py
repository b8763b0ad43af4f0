"""`observer doctor`: say what this machine lacks, and how to get it."""

import os
import platform
from collections.abc import Callable, Iterator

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


def _required() -> Iterator[Check]:
    basics = list(prerequisites.checks())
    yield from basics
    if all(check.ok for check in basics):
        yield _attempt("kernel", _load_probes)
    if platform.system() == "Linux":
        yield _attempt("cgroups", _make_cgroup)


def _show(check: Check, word: str, colour: str) -> None:
    word, colour = ("ok", "green") if check.ok else (word, colour)
    label = word.ljust(9) if os.environ.get("NO_COLOR") else click.style(word.ljust(9), fg=colour)
    click.echo(f"{label}{check.name:9}{printable(check.finding)}")
    if not check.ok:
        click.echo(f"{'':18}-> {printable(check.remedy)}")


@click.command("doctor")
def command() -> int:
    """Check each prerequisite, and give the remedy for any that is missing.

    Exits 125 if this machine cannot observe. An engine is needed only for containers, and BCC only for --probe.
    """
    required, engine = list(_required()), _attempt("engine", _reach_engine)
    for check in required:
        _show(check, "missing", "red")
    _show(engine, "optional", "yellow")
    ready = all(check.ok for check in required)
    _show(_attempt("BCC", lambda: _try_bcc(ready)), "optional", "yellow")
    if not ready:
        click.echo("\nNot ready to observe. Reading and judging recordings needs none of this.")
        return ObserverError.exit_code
    click.echo("\nReady to observe " + ("commands and containers." if engine.ok else "commands, but not containers."))
    return 0
