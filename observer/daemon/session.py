"""Starts and stops everything, in the right order."""

import ctypes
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
from observer.errors import ObserverError
from observer.evaluator import Verdict
from observer.policy import Policy
from observer.policy.paths import literal_heads
from observer.sandboxes import cgroups
from observer.sandboxes.invoker import Invoker, rights_of
from observer.sandboxes.sandbox import Discovery
from observer.store import Run, RunStore, open_store
from observer.v1.events_pb2 import RunEnd

_M_ARENA_MAX = -8


@dataclass(frozen=True)
class Plan:
    """What `run`, `watch` and `daemon` all take from their options."""

    policy: Policy
    out: Path
    user: Invoker | None
    cgroup_parent: Path | None
    capture: probes.Options
    serving: service.Options

    def open_store(self) -> RunStore:
        """With the user's rights, so that root writes only where the user could. Call it before any thread starts."""
        with rights_of(self.user):
            return open_store(self.out, self.user and (self.user.uid, self.user.gid))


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
    # The threads take turns anyway, and a heap for each would keep its own free memory.
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    options = replace(
        plan.capture,
        find_containers=discover is not None,
        parent_cgroup=cgroups.id_of(plan.cgroup_parent) if plan.cgroup_parent else 0,
        watched_paths=literal_heads(plan.policy.files.protected),
    )
    with ExitStack() as stack:
        attached = stack.enter_context(probes.Probes(options))
        early = canary.prove(attached, plan.cgroup_parent)
        # After the probes, so that a container is either listed as running or seen from its start.
        admission = discover and Admission(discover(stack), plan.cgroup_parent, attached.attached_at)
        studio = Studio(attached, store, plan.policy, judged)
        daemon = Daemon(studio, admission)
        socket = stack.enter_context(service.serve(store, daemon, plan.serving, lasting=lasting)).socket
        evaluator = Path((plan.serving.forward or "").removeprefix("unix:"))
        studio.sockets = (socket, evaluator) if evaluator.is_socket() else (socket,)
        daemon.start(early)
        stack.callback(daemon.stop, RunEnd.REASON_OBSERVER_STOPPED)
        yield daemon, socket
    if studio.failures:
        raise ObserverError(
            f"{studio.failures} of the runs in {store.path} have no verdict; the log above has the cause"
        )
