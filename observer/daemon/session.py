"""Starts and stops everything, in the right order."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from observer import logs, service
from observer.capture import probes
from observer.daemon import canary
from observer.daemon.admission import Admission
from observer.daemon.daemon import Daemon
from observer.daemon.messages import Stopping, WorkerSetup
from observer.daemon.outages import Outages
from observer.daemon.pool import WorkerPool
from observer.daemon.sizing import Sizes
from observer.daemon.supervisor import Supervisor
from observer.policy import Policy
from observer.policy.paths import literal_heads
from observer.sandboxes import cgroups
from observer.sandboxes.docker.context import engine_host
from observer.sandboxes.invoker import Invoker, rights_of
from observer.sandboxes.sandbox import Discovery
from observer.store import RunStore, RunUpdate, open_root, recover
from observer.v1.events_pb2 import RunEnd

_M_ARENA_MAX = -8


@dataclass(frozen=True)
class Plan:
    """What `run`, `watch` and `daemon` all take from their options."""

    policy: Policy
    out: Path
    user: Invoker | None
    cgroup_parent: Path | None
    sizes: Sizes
    capture: probes.ProbeOptions
    serving: service.ServiceOptions
    capture_files: bool = False
    on_violation: Literal["pause", "kill"] | None = None

    def open_store(self) -> RunStore:
        """Opens the folder with the user's rights, so root writes only where the user could.

        Call it before threads start.
        """
        with rights_of(self.user):
            root = open_root(self.out, self.user and (self.user.uid, self.user.gid))
        return RunStore(root, self.out.absolute())


@contextmanager
def observing(
    plan: Plan,
    store: RunStore,
    listener: Callable[[RunUpdate], None],
    discover: Callable[[ExitStack], Discovery] | None = None,
    *,
    selection: str | None = None,
    has_engine: bool = True,
    retry: bool = False,
) -> Iterator[tuple[Daemon, Path]]:
    """Runs a daemon. It yields once the probes are tested and the socket answers, and stops the daemon at the end.

    `listener` gets the runs' updates from now on. A lasting daemon gives its `selection`: text that is the same
    whenever it observes the same containers. It then serves the folder's earlier runs, and accounts for the containers
    that ran while it was down. `has_engine` is false if `discover` follows a CRI runtime, which cannot pause a
    container. With `retry`, a trial that the folder already has gets a new attempt, and not further runs.
    """
    # Use one malloc arena. The threads take turns anyway, and an arena for each would keep its own free memory.
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    options = replace(
        plan.capture,
        find_containers=discover is not None,
        parent_cgroup=cgroups.id_of(plan.cgroup_parent) if plan.cgroup_parent else 0,
        watched_paths=literal_heads(
            sorted({path for each in plan.policy.every_task() for path in each.files.protected})
        ),
        ring_bytes=plan.sizes.ring_bytes,
        cores=plan.sizes.cores,
    )
    setup = WorkerSetup(
        plan.policy.dump(),
        store.root.fd,
        store.path,
        store.root.owner,
        plan.sizes.queue_bytes,
        logs.settings(),
        plan.capture_files,
        Stopping(plan.on_violation, engine_host() if has_engine and discover else "") if plan.on_violation else None,
    )
    with ExitStack() as stack:
        # The pool comes first, so that the workers start while the kernel checks the probes.
        pool = stack.enter_context(closing(WorkerPool(setup, plan.sizes.workers, plan.sizes.stall_seconds)))
        stack.enter_context(plan.serving.telemetry.of(store))
        recover(store)  # This comes before the probes, since nothing would drain their ring meanwhile.
        if retry:
            store.trials.retry_known_trials()
        stack.enter_context(store.listening(listener))
        attached = stack.enter_context(probes.Probes(options))
        pool.wait_until_ready()
        early_records = canary.prove(attached, plan.cgroup_parent)
        # Discovery starts after the probes, so that a container is either listed as running or seen from its start.
        admission = discover and Admission(discover(stack), plan.cgroup_parent, attached)
        supervisor = Supervisor(attached, pool, store, plan.sizes, stops=bool(plan.on_violation))
        stack.callback(supervisor.shut_down)
        outages = Outages(store, admission, selection) if admission and selection else None
        daemon = Daemon(supervisor, attached, store, admission, outages)
        socket = stack.enter_context(service.serve(store, daemon, plan.serving, lasting=bool(selection))).socket
        evaluator = Path((plan.serving.forward or "").removeprefix("unix:"))
        daemon.start(early_records, (socket, evaluator) if evaluator.is_socket() else (socket,))
        stack.callback(daemon.stop, RunEnd.REASON_OBSERVER_STOPPED)
        yield daemon, socket
