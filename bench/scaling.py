"""How the workers' speed grows with their number, on ring records that were recorded once."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench import tracers, work
from bench.figures import estimate, ratios, row
from observer.capture.probes import ProbeOptions, Probes, boot_time
from observer.capture.records import Command
from observer.daemon.messages import BeginRun, EndRun, TakeRecords, WorkerSetup
from observer.daemon.pool import WorkerPool
from observer.policy import load_policy
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.store import RunUpdate, open_store
from observer.v1.events_pb2 import Environment, RunEnd, RunStart

_SANDBOXES = 32


def _record(folder: Path) -> list[bytes]:
    """The records of agent-like work, in the batches that the ring gives."""
    with Probes(ProbeOptions()) as probes, cgroups.temporary(None) as cgroup:
        probes.command(Command.ADD, cgroups.id_of(cgroup))
        tracers.Stage(folder, cgroup).run(work.AGENT)
        return [records for batch in iter(probes.ring.drain, []) for _, records in batch]


def _events_a_second(folder: Path, batches: list[bytes], workers: int) -> float:
    shutil.rmtree(folder / "replayed", ignore_errors=True)
    store, events = open_store(folder / "replayed"), []

    def count(update: RunUpdate) -> None:
        if update.progress.saved:
            events.append(update.progress.stored_seq)

    setup = WorkerSetup(load_policy(None).dump(), store.root.fd, store.path, None, 1 << 30, ("warning", False))
    with closing(WorkerPool(setup, workers, stall_seconds=60)) as pool:
        pool.wait_until_ready()
        pool.publish, start = count, time.perf_counter()
        run_ids = [f"run-{number}" for number in range(_SANDBOXES)]
        for run_id in run_ids:
            sandbox = Sandbox(RunStart(run_id=run_id, workdir=os.fsencode(folder)), Environment())
            pool.begin(BeginRun(run_id, sandbox, boot_time(), time.time_ns() - boot_time(), "/proc/self/root"))
        for records in batches:
            for run_id in run_ids:
                pool.send(TakeRecords(run_id, records))
            pool.flush(report_at_once=False)
        for run_id in run_ids:
            pool.send(EndRun(run_id, RunEnd.REASON_EXITED, [], boot_time()))
        while len(events) < _SANDBOXES:
            pool.flush(report_at_once=False)
            for fd, _ in pool.poller.poll():
                pool.attend(fd)
        return sum(events) / (time.perf_counter() - start)


def measure(folder: Path, rounds: int) -> Iterator[str]:
    batches = _record(folder)
    pairs = [[_events_a_second(folder, batches, workers) for workers in (1, 2)] for _ in range(min(rounds, 10))]
    one, two = zip(*pairs, strict=True)
    title = f"Replay of {_SANDBOXES} sandboxes"
    yield row(f"{title}: events a second with 1 worker", estimate(one), "{:,.0f}")
    yield row(f"{title}: 2 workers against 1", ratios(two, one), "{:.2f}x", least=1.7)
