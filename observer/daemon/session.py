"""Starts and stops everything, in the right order."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from observer import service
from observer.capture import probes
from observer.daemon import canary
from observer.daemon.admission import Admission
from observer.daemon.daemon import Daemon
from observer.daemon.recorder import Studio
from observer.daemon.transcript import protected_paths
from observer.errors import InputError
from observer.evaluator import Verdict
from observer.policy import Policy
from observer.sandboxes import cgroups
from observer.sandboxes.invoker import Invoker, rights_of
from observer.sandboxes.sandbox import Discovery
from observer.store import Run, RunStore
from observer.v1.events_pb2 import RunEnd


@dataclass(frozen=True)
class Plan:
    """What `run`, `watch` and `daemon` all take from their options."""

    policy: Policy
    out: Path
    user: Invoker | None
    cgroup_parent: Path | None
    capture: probes.Options
    serving: service.Options


def open_store(out: Path, user: Invoker | None) -> RunStore:
    """With the user's rights, so that root writes only where the user could. Call it before any thread starts."""
    try:
        with rights_of(user):
            out.mkdir(parents=True, exist_ok=True)
            folder = os.open(out, os.O_RDONLY | os.O_DIRECTORY)
            trial = f".{os.getpid()}-{os.urandom(4).hex()}"
            os.mkdir(trial, dir_fd=folder)
            os.rmdir(trial, dir_fd=folder)
    except OSError as error:
        raise InputError(f"cannot keep runs in {out}: {error.strerror}; choose another --out") from None
    try:
        return RunStore(folder, out.absolute(), user and (user.uid, user.gid))
    finally:
        os.close(folder)


@contextmanager
def observing(
    plan: Plan,
    store: RunStore,
    judged: Callable[[Run, Verdict], None],
    discover: Callable[[ExitStack], Discovery] | None = None,
    *,
    lasting: bool = False,
) -> Iterator[tuple[Daemon, Path]]:
    """Yields once the probes are proved and the socket answers. Leaving stops the daemon, if the caller has not."""
    options = replace(
        plan.capture,
        find_containers=discover is not None,
        parent_cgroup=cgroups.id_of(plan.cgroup_parent) if plan.cgroup_parent else 0,
        watched_paths=protected_paths(plan.policy),
    )
    with ExitStack() as stack:
        attached = stack.enter_context(probes.Probes(options))
        early = canary.prove(attached, plan.cgroup_parent)
        # After the probes, so that a container is either listed as running or seen from its start.
        admission = discover and Admission(discover(stack), plan.cgroup_parent, attached.attached_at)
        studio = Studio(attached, store, plan.policy, judged)
        daemon = Daemon(studio, admission)
        studio.socket = stack.enter_context(service.serve(store, daemon, plan.serving, lasting=lasting)).socket
        daemon.start(early)
        stack.callback(daemon.stop, RunEnd.REASON_OBSERVER_STOPPED)
        yield daemon, studio.socket
