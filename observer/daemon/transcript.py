"""Writes one run: decoded records, samples and marks, in order. Only its recorder's thread uses it."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from observer.capture.decoding import Decoder
from observer.capture.decoding.syscalls import unreported
from observer.capture.files import survey
from observer.capture.files.root import Root
from observer.capture.gaps import gap
from observer.capture.probes import Probes, boot_time
from observer.capture.sampling import Sampler
from observer.daemon.opening import opening
from observer.policy import Policy
from observer.policy.paths import literal_heads
from observer.sandboxes.sandbox import Sandbox
from observer.store import Run
from observer.v1.events_pb2 import Batch, Event, Gap, Mark, RunEnd

_SAMPLE_SPACING_NS = 50_000_000  # between samples that events ask for
_USUAL_LINKS = ("/bin", "/sbin", "/lib", "/var/run", "/var/lock")
_STALE_NS = 1_000_000_000  # a sample of now would misdescribe a moment further back than this


class Transcript:
    """Times called `at` are on the boot clock."""

    def __init__(self, sandbox: Sandbox, root: Root, run: Run, policy: Policy) -> None:
        self._sandbox = sandbox
        self._run = run
        self._policy = policy
        self._clock_offset = time.time_ns() - boot_time()
        self._decoder = Decoder(root, self._clock_offset, policy.dump().encode())
        self._context = self._decoder.context
        self._sampler = Sampler(sandbox.cgroup)
        self._context.memory_limit = lambda: self._sampler.memory_limit() or sandbox.environment.memory_limit_bytes
        self._sampled_at = 0
        self._aliases: set[bytes] = set()

    def begin(self, own_paths: Iterable[Path], at: int) -> None:
        tools = survey.system_tools(self._context.root, at)
        self._run.append(opening(self._sandbox, own_paths, tools, at + self._clock_offset))
        if self._sandbox.late:
            self.add([gap(Gap.REASON_LATE_ATTACH, "The sandbox was already running when the observer started.")], at)
        files = self._policy.files
        if not self._context.root.is_open and any(
            p.startswith(_USUAL_LINKS) for p in (*files.protected, *files.read_only)
        ):
            detail = "The policy names a path under a usual symlink, and the sandbox's files could not be looked at."
            self.add([gap(Gap.REASON_NO_ACCESS, detail, Gap.EVIDENCE_FILES)], at)
        self.find_aliases(at)

    def add(self, events: list[Event], at: int) -> None:
        for event in events:
            event.time_ns = event.time_ns or at + self._clock_offset
        if events:
            self._run.append(events)

    def record(self, records: bytes) -> None:
        batch = Batch.FromString(self._decoder.decode(records))
        if batch.events:
            self._run.append(batch)
            at = batch.events[-1].time_ns - self._clock_offset
            if self._context.wants_sample and boot_time() - self._sampled_at > _SAMPLE_SPACING_NS:
                self.sample_if_fresh(at)

    def sample_if_fresh(self, at: int) -> bool:
        return boot_time() - at < _STALE_NS and self.sample(at)

    def sample(self, at: int) -> bool:
        """Tells whether any process has changed."""
        processes = self._context.processes
        self._context.wants_sample, self._sampled_at = False, boot_time()
        events = self._sampler.sample(process for process in processes if process.pid)
        self.add(events, at)
        for process in [each for each in processes if each.gone or (each.exited and not each.pid)]:
            processes.remove(process)
        return len(events) > 1

    def barrier(self, mark: Mark | None, at: int) -> None:
        self.add(self._decoder.pause(), at)
        self.sample(at)
        if mark is not None:
            self.add([Event(mark=mark)], at)

    def find_aliases(self, at: int) -> None:
        named = [path.encode() for path in self._policy.named_paths()]
        aliases = [
            *survey.symlink_aliases(self._context.resolver, named, at),
            *survey.hard_link_aliases(self._context.root, literal_heads(self._policy.files.protected)),
            *survey.hard_link_aliases(self._context.root, literal_heads(self._policy.files.read_only)),
        ]
        new = {key: alias for alias in aliases if (key := alias.SerializeToString()) not in self._aliases}
        self._aliases.update(new)
        self.add([Event(alias=alias) for alias in new.values()], at)

    def end(self, reason: RunEnd.Reason, probes: Probes, at: int) -> None:
        self.add(self._decoder.pause(final=True), at)
        self.add(self._survivors_counts(probes), at)
        self.sample(at)
        if reason == RunEnd.REASON_OBSERVER_STOPPED:
            self.add([gap(Gap.REASON_OBSERVER_STOPPED, "The observer was stopped while the sandbox was running.")], at)
        self.add([Event(run_end=RunEnd(reason=reason))], at)

    def _survivors_counts(self, probes: Probes) -> list[Event]:
        events = []
        for process in self._context.processes:
            with suppress(OSError):
                state = None if process.exited else probes.main_thread(process.pid)
                if state and state[0].process == process.number:
                    for event in unreported(state[1]):
                        event.process, event.pid, event.step = process.number, process.pid, process.step
                        events.append(event)
        return events
