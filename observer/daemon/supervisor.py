"""The one thread that drains the ring and owns the table of sandboxes.

It hands each sandbox's records to a worker, in order, with marks between them. It must never wait for a sandbox, an
engine, a disk or a worker. Other threads send it requests.
"""

import os
import select
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import structlog

from observer.capture.gaps import gap
from observer.capture.probes import Probes, boot_time
from observer.capture.records import Command, Header, KernelSandbox
from observer.daemon import requests
from observer.daemon.backpressure import Backpressure
from observer.daemon.counters import KernelCounters
from observer.daemon.messages import BeginRun, EndRun, GiveVerdict, PassBarrier, TakeEvents, TakeRecords
from observer.daemon.pool import WorkerPool
from observer.daemon.sizing import Sizes
from observer.daemon.table import SandboxEntry, SandboxState, SandboxTable
from observer.errors import ObserverError
from observer.evaluator import Verdict
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.store import RunStore, RunUpdate
from observer.store.folder import Descriptor
from observer.v1.events_pb2 import Event, Gap, RunEnd

log = structlog.get_logger()

# Waking up costs more than a thousand records do, so the ring is left to fill unless someone is waiting for it.
_POLL_SECONDS = 0.2
_PROMPT_POLL_SECONDS = 0.025
_PROMPT_FOR_SECONDS = 0.25  # after an urgent record
_SHORTEST_ROUND_SECONDS = 0.002  # A sandbox can make urgent records without end.
_TICK_SECONDS = 1
_VERDICT_SECONDS = 5


class Supervisor:
    def __init__(self, probes: Probes, pool: WorkerPool, store: RunStore, sizes: Sizes) -> None:
        self.identify: Callable[[str], Sandbox | None] = lambda container_id: None
        """Says what a container is, or None to have it muted. It is called on a thread of its own."""
        self.sockets: tuple[Path, ...] = ()
        self._probes, self._pool, self._store, self._sizes = probes, pool, store, sizes
        pool.publish, pool.give_up = self._publish, self._give_up
        self._table = SandboxTable()
        self._counters = KernelCounters(probes)
        self._backpressure = Backpressure(probes, sizes.queue_bytes)
        self._active: set[SandboxEntry] = set()  # They have made records since the last check for exits.
        self._holding: set[SandboxEntry] = set()  # They have records that wait for them to be identified.
        self._takes_new_sandboxes = self._is_running = True
        self._drain_at = self._tick_at = self._prompt_until = 0.0
        self._requests: SimpleQueue[requests.Request] = SimpleQueue()
        self._requests_lock = threading.Lock()
        self._doorbell = Descriptor(os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK))
        self._thread = threading.Thread(target=self._run, name="supervisor", daemon=True)

    def start(self, early_records: Iterable[tuple[int, bytes]]) -> None:
        """`early_records` were taken from the ring before."""
        self._pool.poller.register(self._doorbell.fd, select.EPOLLIN)
        # Edge-triggered, so that only an urgent record ends a wait, and the rest gather into batches.
        self._pool.poller.register(self._probes.ring.fd, select.EPOLLIN | select.EPOLLET)
        self._route(early_records)
        self._thread.start()

    def submit(self, request: requests.Request) -> Future[Any]:
        """Any thread may call this."""
        with self._requests_lock:
            if self._is_running:
                self._is_running = not isinstance(request, requests.Shutdown)
                self._requests.put(request)
                os.eventfd_write(self._doorbell.fd, 1)
            else:
                request.answer.set_exception(ObserverError("the observer has stopped; ask again once it is back"))
        return request.answer

    def shut_down(self) -> None:
        if self._thread.is_alive():
            self.submit(requests.Shutdown())
            self._thread.join()

    def _run(self) -> None:
        while self._is_running or not self._requests.empty():
            try:
                self._take_round()
            except Exception:
                log.exception("the supervisor failed in one round, so no live run can pass")
                self._add_gap_to_all(gap(Gap.REASON_OBSERVER_FAULT, "The observer failed; its log has the cause."))
                time.sleep(_POLL_SECONDS)

    def _take_round(self) -> None:
        ready = dict(self._pool.poller.poll(max(0.0, self._drain_at - time.monotonic())))
        now, is_followed = time.monotonic(), self._store.followers > 0
        if is_urgent := self._probes.ring.fd in ready:
            self._prompt_until = now + _PROMPT_FOR_SECONDS
        if self._doorbell.fd in ready:
            self._take_requests()
        for fd in ready:
            self._pool.attend(fd)
        if is_urgent or now >= self._drain_at:
            was_busy = self._drain_ring()
            is_prompt = now < self._prompt_until or is_followed
            self._drain_at = now + (_PROMPT_POLL_SECONDS * (2 - was_busy) if is_prompt else _POLL_SECONDS)
            if now >= self._tick_at:
                self._tick_at = now + _TICK_SECONDS
                self._tick()
            self._end_exited(list(self._active))
        self._pool.flush(report_at_once=is_followed)
        self._backpressure.apply(self._queues())
        if is_urgent:
            time.sleep(_SHORTEST_ROUND_SECONDS)

    def _drain_ring(self) -> bool:
        """Routes all that the probes have reported so far, and tells whether there was anything."""
        ring = self._probes.ring
        end = ring.produced
        was_busy = ring.consumed < end
        while ring.consumed < end:
            if batch := ring.drain():
                self._route(batch)
            else:
                time.sleep(0)  # A probe is still writing the next record.
        return was_busy

    def _route(self, batch: Iterable[tuple[int, bytes]]) -> None:
        for cgroup_id, records in batch:
            self._probes.command(Command.CREDIT, cgroup_id, len(records))
            entry = self._table.observed.get(cgroup_id) or self._meet(cgroup_id, Header.from_buffer_copy(records))
            if entry:
                self._active.add(entry)
                self._send(entry, records)

    def _send(self, entry: SandboxEntry, item: bytes | list[Event]) -> None:
        if entry.state is SandboxState.IDENTIFYING:
            entry.held.append(item)
            entry.held_bytes += len(item)
            self._holding.add(entry)
        elif isinstance(item, bytes):
            self._pool.send(TakeRecords(entry.run_id, item))
        else:
            self._pool.send(TakeEvents(entry.run_id, item, boot_time()))

    def _queues(self) -> list[dict[int, int]]:
        by_run = self._table.by_run
        queues = [{by_run[run].cgroup_id: size for run, size in queue.items()} for queue in self._pool.backlogs()]
        return [*queues, {entry.cgroup_id: entry.held_bytes for entry in self._holding}]

    def _take_requests(self) -> None:
        os.eventfd_read(self._doorbell.fd)
        while not self._requests.empty():
            request = self._requests.get()
            try:
                self._drain_ring()
                self._take(request)
            except Exception:
                request.answer.set_exception(ObserverError("the observer failed; its log has the cause"))
                os.eventfd_write(self._doorbell.fd, 1)  # for the requests that are left
                raise

    def _take(self, request: requests.Request) -> None:
        answer = None
        match request:
            case requests.Identified():
                self._admit(request.entry, request.sandbox)
            case requests.AddSandbox():
                self._add(request.sandbox, request.pid)
            case requests.AddUnseen():
                self._add_unseen(request.sandbox, request.why)
            case requests.ListSandboxes():
                answer = self._table.entries()
            case requests.AddBarrier():
                if (entry := self._table.by_run.get(request.run_id)) and entry.state is SandboxState.RECORDING:
                    self._probes.command(Command.MARK, entry.cgroup_id)
                    self._poll_counters([entry])
                self._pool.ask(PassBarrier(request.run_id, 0, request.mark, boot_time()), request.answer)
                return
            case requests.AskVerdict():
                self._pool.ask(GiveVerdict(request.run_id, 0), request.answer)
                return
            case requests.AddGapToAll():
                self._add_gap_to_all(request.gap)
            case requests.EndExited():
                self._end_exited(list(self._table.observed.values()))
            case requests.EndAll():
                self._end_all(request.reason)
            case requests.Sweep():
                self._sweep(request.cgroup_ids, request.known_before)
        request.answer.set_result(answer)

    def _meet(self, cgroup_id: int, first: Header) -> SandboxEntry | None:
        """Begins to identify the container whose first record this is."""
        state = self._probes.sandbox(cgroup_id)
        if not state or state.muted or not state.container or not self._takes_new_sandboxes:
            return None
        entry = SandboxEntry(cgroup_id, state.container.decode(), first.time)
        entry.has_room = len(self._table.observed) < self._sizes.most_sandboxes
        try:
            threading.Thread(target=self._identify, args=(entry, first.pid), name="identify", daemon=True).start()
        except RuntimeError:  # No thread is to be had. A sweep comes back to a sandbox that has lost records.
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
                entry.root.open(pid)  # First, since a short container may be gone before the engine answers.
            sandbox = self.identify(entry.container_id)
        except Exception:
            log.exception("cannot tell what a container is")
        self.submit(requests.Identified(entry, sandbox))

    def _admit(self, entry: SandboxEntry, sandbox: Sandbox | None) -> None:
        if entry.state is not SandboxState.IDENTIFYING:
            return
        self._holding.discard(entry)
        held, entry.held = entry.held, []
        if sandbox is None or not entry.has_room:
            self._probes.command(Command.MUTE, entry.cgroup_id)  # Forgetting it would let its next exec start a run.
            if sandbox:
                self._add_unseen(sandbox, _no_room(self._sizes.most_sandboxes))
            self._table.move(entry, SandboxState.GONE)
            return
        if sandbox.late:
            self._probes.adopt(entry.cgroup_id, cgroups.all_ids(sandbox.cgroup) if sandbox.cgroup else ())
        self._begin_run(entry, sandbox)
        for item in held:
            self._send(entry, item)
        self._active.add(entry)

    def _add(self, sandbox: Sandbox, pid: int) -> None:
        assert sandbox.cgroup
        try:
            cgroup_id = cgroups.id_of(sandbox.cgroup)
        except FileNotFoundError:
            self._add_unseen(sandbox, gap(Gap.REASON_LATE_ATTACH, "The sandbox ended before it could be observed."))
            return
        if cgroup_id not in self._table.observed and self._takes_new_sandboxes:
            entry = self._table.add(SandboxEntry(cgroup_id, sandbox.start.container_id, boot_time()))
            entry.has_room = len(self._table.observed) <= self._sizes.most_sandboxes
            self._probes.command(Command.ADOPT if sandbox.late else Command.ADD, cgroup_id, boot_time())
            entry.root.open(pid)
            self._admit(entry, sandbox)

    def _add_unseen(self, sandbox: Sandbox, why: Event) -> None:
        entry = SandboxEntry(0, sandbox.start.container_id, boot_time())
        self._begin_run(entry, sandbox)
        self._table.move(entry, SandboxState.ENDING)
        self._pool.send(EndRun(entry.run_id, RunEnd.REASON_EXITED, [why], boot_time()))

    def _begin_run(self, entry: SandboxEntry, sandbox: Sandbox) -> None:
        run_id, clock_offset = sandbox.start.run_id, time.time_ns() - boot_time()
        sandbox.environment.user_probes.update(self._probes.user_probes.digests)
        self._store.begin(sandbox.start, entry.began_at + clock_offset, lambda: self._ask_verdict(run_id))
        self._pool.begin(BeginRun(run_id, sandbox, entry.began_at, clock_offset, entry.root.shared_path, self.sockets))
        entry.sandbox = sandbox
        self._table.move(entry, SandboxState.RECORDING)
        log.info("recording", sandbox=sandbox.start.name, run=run_id)

    def _ask_verdict(self, run_id: str) -> Verdict | None:
        """Runs on the asker's thread. None if the worker does not answer soon."""
        try:
            verdict: Verdict | None = self.submit(requests.AskVerdict(run_id)).result(_VERDICT_SECONDS)
        except TimeoutError:
            return None
        return verdict

    def _tick(self) -> None:
        entries = list(self._table.observed.values())
        states = self._poll_counters(entries)
        self._pool.tick(boot_time())
        self._end_exited([entry for entry, state in zip(entries, states, strict=True) if state and not state.alive])

    def _poll_counters(self, entries: list[SandboxEntry]) -> list[KernelSandbox | None]:
        """Sends out what is new in the shared counters, and the losses of `entries`, whose states it returns."""
        for entry, events in self._counters.poll(self._table.observed.values()).items():
            self._send(entry, events)
        states = [self._probes.sandbox(entry.cgroup_id) for entry in entries]
        for entry, state in zip(entries, states, strict=True):
            if losses := self._counters.losses(entry, state):
                self._send(entry, losses)
        return states

    def _add_gap_to_all(self, why: Event) -> None:
        for entry in self._table.observed.values():
            self._send(entry, [Event(gap=why.gap)])

    def _end_exited(self, entries: list[SandboxEntry]) -> None:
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

    def _end_all(self, reason: RunEnd.Reason) -> None:
        self._takes_new_sandboxes = False
        for entry in [each for each in self._table.observed.values() if each.state is SandboxState.IDENTIFYING]:
            log.warning("a container was not recorded: the engine did not say what it is")
            self._admit(entry, None)
        self._end_exited(list(self._table.observed.values()))
        if entries := list(self._table.observed.values()):
            self._end(entries, reason, self._counters.of_survivors())

    def _end(self, entries: list[SandboxEntry], reason: RunEnd.Reason, last_events: dict[int, list[Event]]) -> None:
        self._drain_ring()
        for entry, state in zip(entries, self._poll_counters(entries), strict=True):
            events = last_events.get(entry.cgroup_id, [])
            if state and not state.steps and not state.late_before:
                events.append(gap(Gap.REASON_UNSUPPORTED_RUNTIME, "No program was seen to start in the sandbox."))
            self._probes.forget(entry.cgroup_id)
            self._table.move(entry, SandboxState.ENDING)
            self._pool.send(EndRun(entry.run_id, reason, events, boot_time()))

    def _sweep(self, cgroup_ids: set[int], known_before: set[int]) -> None:
        """Takes up sandboxes that lost every record, and forgets muted or unstarted ones whose cgroup has gone."""
        for cgroup_id in known_before - self._table.observed.keys():
            state = self._probes.sandbox(cgroup_id)
            has_begun = state and state.lost and self._meet(cgroup_id, Header(time=boot_time()))
            if not has_begun and cgroup_id not in cgroup_ids:
                self._probes.forget(cgroup_id)

    def _publish(self, update: RunUpdate) -> None:
        self._store.publish(update)
        if update.result and (entry := self._table.by_run.get(update.run_id)):
            self._table.move(entry, SandboxState.GONE if update.progress.saved else SandboxState.UNSAVED)

    def _give_up(self, run_id: str) -> None:
        log.error("gave up a run that could not be recorded", run=run_id)
        self._store.give_up(run_id)
        if entry := self._table.by_run.get(run_id):
            self._probes.command(Command.MUTE, entry.cgroup_id)
            self._table.move(entry, SandboxState.GONE)


def _no_room(most_sandboxes: int) -> Event:
    detail = (
        f"The observer's limit on open files lets it watch {most_sandboxes} sandboxes at once, and it already did; "
        "raise the limit (ulimit -Hn)."
    )
    return gap(Gap.REASON_TABLE_FULL, detail)
