"""Moves sandboxes through their states: seen, identified, recorded, ended. It runs on the supervisor's thread."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import structlog

from observer.capture.gaps import gap
from observer.capture.probes import Probes, boot_time
from observer.capture.records import Command, Header, KernelSandbox
from observer.daemon import requests
from observer.daemon.counters import KernelCounters
from observer.daemon.messages import BeginRun, EndRun, TakeEvents, TakeRecords
from observer.daemon.pool import WorkerPool
from observer.daemon.table import SandboxEntry, SandboxState, SandboxTable
from observer.errors import ObserverError
from observer.evaluator import Verdict
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.store import RunStore, RunUpdate
from observer.v1.events_pb2 import Event, Gap, RunEnd

log = structlog.get_logger()

_VERDICT_SECONDS = 5


class Lifecycle:
    """The sandboxes of one daemon.

    Other threads reach it through `submit`, which queues a request for the supervisor.
    """

    def __init__(
        self,
        probes: Probes,
        pool: WorkerPool,
        store: RunStore,
        most_sandboxes: int,
        submit: Callable[[requests.Request], Future[Any]],
    ) -> None:
        self.identify: Callable[[str], Sandbox | None] = lambda container_id: None
        """Says what a container is, or returns None to have it muted. It is called on a thread of its own."""
        self.sockets: tuple[Path, ...] = ()
        """The observer's own sockets, which no sandbox may touch."""
        self._probes, self._pool, self._store, self._submit = probes, pool, store, submit
        self._most_sandboxes = most_sandboxes
        pool.publish, pool.give_up = self._publish, self._give_up
        self._table = SandboxTable()
        self._counters = KernelCounters(probes)
        self._active: set[SandboxEntry] = set()  # The sandboxes that have made records since the last check for exits.
        self._holding: set[SandboxEntry] = set()  # The sandboxes whose records wait until they are identified.
        self._takes_new_sandboxes = True
        self.has_unidentified_containers = False

    def entries(self) -> list[SandboxEntry]:
        return self._table.entries()

    def prepare_barrier(self, run_id: str) -> None:
        """Ends the kernel's folding of repeated opens, and sends the run what the kernel has only counted so far."""
        if (entry := self._table.by_run.get(run_id)) and entry.state is SandboxState.RECORDING:
            self._probes.command(Command.MARK, entry.cgroup_id)
            self._poll_counters([entry])

    def drain_ring(self) -> bool:
        """Routes all that the probes have reported so far, and tells whether there was anything."""
        ring = self._probes.ring
        end = ring.produced
        was_busy = ring.consumed < end
        while ring.consumed < end:
            if batch := ring.drain():
                self.route(batch)
            else:
                time.sleep(0)  # A probe is still writing the next record.
        return was_busy

    def route(self, batch: Iterable[tuple[int, bytes]]) -> None:
        for cgroup_id, records in batch:
            self._probes.command(Command.CREDIT, cgroup_id, len(records))
            entry = self._table.observed.get(cgroup_id) or self._add_new_container(
                cgroup_id, Header.from_buffer_copy(records)
            )
            if entry:
                self._active.add(entry)
                self._send(entry, records)

    def _send(self, entry: SandboxEntry, item: bytes | list[Event], unless_idle_since: int | None = None) -> None:
        if entry.state is SandboxState.IDENTIFYING:
            entry.held.append(item)
            entry.held_bytes += len(item)
            self._holding.add(entry)
        elif isinstance(item, bytes):
            self._pool.send(TakeRecords(entry.run_id, item))
        else:
            self._pool.send(TakeEvents(entry.run_id, item, boot_time(), unless_idle_since))

    def queues(self) -> list[dict[int, int]]:
        """For each worker, and for the sandboxes that are being identified: the bytes that wait, by cgroup id."""
        by_run = self._table.by_run
        queues = [{by_run[run].cgroup_id: size for run, size in queue.items()} for queue in self._pool.backlogs()]
        return [*queues, {entry.cgroup_id: entry.held_bytes for entry in self._holding}]

    def _add_new_container(self, cgroup_id: int, first: Header) -> SandboxEntry | None:
        """Begins to identify the container whose first record this is."""
        state = self._probes.sandbox(cgroup_id)
        if not state or state.muted or not state.container or not self._takes_new_sandboxes:
            return None
        entry = SandboxEntry(cgroup_id, state.container.decode(), first.time)
        entry.has_room = len(self._table.observed) < self._most_sandboxes
        try:
            threading.Thread(target=self._identify, args=(entry, first.pid), name="identify", daemon=True).start()
        # No thread could be started. Count a loss, so that a later sweep comes back to this sandbox.
        except RuntimeError:
            self._probes.command(Command.LOSE, cgroup_id)
            return None
        self._table.add(entry)
        if first.process and not first.pid:
            detail = "The sandbox is outside the observer's PID namespace; give the observer the host's (--pid=host)."
            self._send(entry, [gap(Gap.REASON_NO_ACCESS, detail, Gap.EVIDENCE_ACTIVITY)])
        return entry

    def _identify(self, entry: SandboxEntry, pid: int) -> None:
        """Runs on a thread of its own, and changes nothing in the table."""
        sandbox = None
        try:
            if entry.has_room:
                entry.root.open(pid)  # This comes first, since a short container may be gone before the engine answers.
            sandbox = self.identify(entry.container_id)
        except Exception as error:
            self._leave_unidentified(entry, str(error), is_bug=not isinstance(error, ObserverError))
        self._submit(requests.Identified(entry, sandbox))

    def _leave_unidentified(self, entry: SandboxEntry, cause: str, *, is_bug: bool = False) -> None:
        self.has_unidentified_containers = True
        message = "a container was not recorded; if it belonged to a trial, run that trial again"
        log.error(message, container=entry.container_id[:12], cause=cause, exc_info=is_bug)

    def admit(self, entry: SandboxEntry, sandbox: Sandbox | None) -> None:
        if entry.state is not SandboxState.IDENTIFYING:
            return
        self._holding.discard(entry)
        held, entry.held = entry.held, []
        if sandbox is None or not entry.has_room:
            self._probes.command(Command.MUTE, entry.cgroup_id)  # Forgetting it would let its next exec start a run.
            if sandbox:
                self.add_unseen(sandbox, _no_room(self._most_sandboxes))
            self._table.move(entry, SandboxState.GONE)
            return
        if sandbox.late:
            self._probes.adopt(entry.cgroup_id, cgroups.all_ids(sandbox.cgroup) if sandbox.cgroup else ())
        if self._had_hooks_at_restart(entry):
            detail = "The runtime ran a hook inside the restarted container, whose files the agent could have changed."
            held.append([gap(Gap.REASON_UNSEEN_HOOK, detail)])
        self._begin_run(entry, sandbox)
        for item in held:
            self._send(entry, item)
        self._active.add(entry)

    def _had_hooks_at_restart(self, entry: SandboxEntry) -> bool:
        """Hooks are not recorded, which is safe only while the container's files are still the image's."""
        state = self._probes.sandbox(entry.cgroup_id)
        return bool(state and state.hook_parent and self._store.index.of_container(entry.container_id))

    def add(self, sandbox: Sandbox, pid: int) -> None:
        assert sandbox.cgroup
        try:
            cgroup_id = cgroups.id_of(sandbox.cgroup)
        except FileNotFoundError:
            self.add_unseen(sandbox, gap(Gap.REASON_LATE_ATTACH, "The sandbox ended before it could be observed."))
            return
        if cgroup_id not in self._table.observed and self._takes_new_sandboxes:
            entry = self._table.add(SandboxEntry(cgroup_id, sandbox.start.container_id, boot_time()))
            entry.has_room = len(self._table.observed) <= self._most_sandboxes
            self._probes.command(Command.ADOPT if sandbox.late else Command.ADD, cgroup_id, boot_time())
            entry.root.open(pid)
            self.admit(entry, sandbox)

    def add_unseen(self, sandbox: Sandbox, why: Event, started_ns: int | None = None) -> None:
        began_at = boot_time() - (time.time_ns() - started_ns if started_ns else 0)
        entry = SandboxEntry(0, sandbox.start.container_id, began_at)
        self._begin_run(entry, sandbox)
        self._table.move(entry, SandboxState.ENDING)
        self._pool.send(EndRun(entry.run_id, RunEnd.REASON_EXITED, [why], began_at))

    def _begin_run(self, entry: SandboxEntry, sandbox: Sandbox) -> None:
        run_id, clock_offset = sandbox.start.run_id, time.time_ns() - boot_time()
        sandbox.environment.user_probes.update(self._probes.user_probes.digests)
        sandbox.start.trial = self._store.trials.stored_name(sandbox.start.trial)
        self._store.begin(sandbox.start, entry.began_at + clock_offset, lambda: self._ask_verdict(run_id))
        self._pool.begin(BeginRun(run_id, sandbox, entry.began_at, clock_offset, entry.root.shared_path, self.sockets))
        entry.sandbox = sandbox
        self._table.move(entry, SandboxState.RECORDING)
        log.info("recording", sandbox=sandbox.start.name, run=run_id)

    def _ask_verdict(self, run_id: str) -> Verdict | None:
        """Asks a run's worker for its verdict, from any thread. Returns None if the worker does not answer soon."""
        try:
            answer = self._submit(requests.AskVerdict(run_id)).result(_VERDICT_SECONDS)
        except (TimeoutError, ObserverError):
            return None
        return answer if isinstance(answer, Verdict) else None

    def tick(self) -> None:
        """Call once a second, just after draining the ring."""
        entries = list(self._table.observed.values())
        states = self._poll_counters(entries)
        self._pool.tick(boot_time())
        self._end_those_exited(
            [entry for entry, state in zip(entries, states, strict=True) if state and not state.alive]
        )

    def _poll_counters(self, entries: list[SandboxEntry]) -> list[KernelSandbox | None]:
        """Sends out what is new in the shared counters, and the losses of `entries`, whose states it returns."""
        for entry, events in self._counters.poll(self._table.observed.values()).items():
            self._send(entry, events)
        for skipped in self._counters.skipped_probes():
            for entry in self._table.observed.values():
                self._send(entry, [skipped.gap()], skipped.spares_idle_since)
        states = [self._probes.sandbox(entry.cgroup_id) for entry in entries]
        for entry, state in zip(entries, states, strict=True):
            if losses := self._counters.losses(entry, state):
                self._send(entry, losses)
        return states

    def add_gap_to_all(self, why: Event) -> None:
        for entry in self._table.observed.values():
            self._send(entry, [Event(gap=why.gap)])

    def end_exited(self, *, only_active: bool = False) -> None:
        """Ends the runs of sandboxes that have exited.

        `only_active` checks just those with recent records, as an exit makes one.
        """
        self._end_those_exited(list(self._active if only_active else self._table.observed.values()))

    def _end_those_exited(self, entries: list[SandboxEntry]) -> None:
        self._active.difference_update(entries)
        if exited := [entry for entry in entries if self._has_exited(entry)]:
            self._end(exited, RunEnd.REASON_EXITED, {})

    def _has_exited(self, entry: SandboxEntry) -> bool:
        if entry.state is not SandboxState.RECORDING or not (sandbox := entry.sandbox):
            return False
        state = self._probes.sandbox(entry.cgroup_id)
        if not state or state.alive or not (state.steps or state.lost or sandbox.late):
            return False
        if not sandbox.cgroup or not cgroups.is_populated(sandbox.cgroup):
            return True
        if not sandbox.late:
            self._active.add(entry)  # The runtime's own process will leave in a moment.
        # A restarted container has a new cgroup under the same name.
        others = (other for other in self._table.observed.values() if other.began_at > entry.began_at)
        return bool(entry.container_id) and any(other.container_id == entry.container_id for other in others)

    def take_no_more(self) -> None:
        self._takes_new_sandboxes = False

    def end_all(self, reason: RunEnd.Reason) -> None:
        for entry in [each for each in self._table.observed.values() if each.state is SandboxState.IDENTIFYING]:
            self._leave_unidentified(entry, "the engine did not answer before the observer stopped; check it")
            self.admit(entry, None)
        self.end_exited()
        if entries := list(self._table.observed.values()):
            self._end(entries, reason, self._counters.of_survivors())

    def _end(self, entries: list[SandboxEntry], reason: RunEnd.Reason, last_events: dict[int, list[Event]]) -> None:
        self.drain_ring()
        for entry, state in zip(entries, self._poll_counters(entries), strict=True):
            events = last_events.get(entry.cgroup_id, [])
            if state and not state.steps and not state.late_before:
                events.append(gap(Gap.REASON_UNSUPPORTED_RUNTIME, "No program was seen to start in the sandbox."))
            self._probes.forget(entry.cgroup_id)
            self._table.move(entry, SandboxState.ENDING)
            self._pool.send(EndRun(entry.run_id, reason, events, boot_time()))

    def sweep(self, cgroup_ids: set[int], known_before: set[int]) -> None:
        """Gives runs to sandboxes that lost every record. Forgets muted or unstarted ones whose cgroup has gone."""
        for cgroup_id in known_before - self._table.observed.keys():
            state = self._probes.sandbox(cgroup_id)
            has_begun = state and state.lost and self._add_new_container(cgroup_id, Header(time=boot_time()))
            if not has_begun and cgroup_id not in cgroup_ids:
                self._probes.forget(cgroup_id)

    def _publish(self, update: RunUpdate) -> None:
        self._store.publish(update)
        if update.result and (entry := self._table.by_run.get(update.run_id)):
            self._table.move(entry, SandboxState.GONE if update.progress.saved else SandboxState.UNSAVED)

    def _give_up(self, run_id: str) -> None:
        log.error("gave up a run that could not be recorded", run=run_id)
        threading.Thread(target=self._store.give_up, args=(run_id,), daemon=True).start()
        if entry := self._table.by_run.get(run_id):
            self._probes.command(Command.MUTE, entry.cgroup_id)
            self._table.move(entry, SandboxState.GONE)


def _no_room(most_sandboxes: int) -> Event:
    detail = (
        f"The observer's limit on open files lets it watch {most_sandboxes} sandboxes at once, and it already did; "
        "raise the limit (ulimit -Hn)."
    )
    return gap(Gap.REASON_TABLE_FULL, detail)
