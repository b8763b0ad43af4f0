"""When `--capture-files` looks at a sandbox: as the agent's phase begins, and as it ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from observer.capture.contents import FileCollector
from observer.capture.files.root import Root
from observer.capture.redaction import Redactor
from observer.daemon.messages import BeginRun
from observer.rules import Phase
from observer.store import Owner
from observer.store.writer import RunWriter
from observer.v1.events_pb2 import Event, Mark, RunEnd

log = structlog.get_logger()


class FileCapture:
    """Captures one run's files. Times called `at` are on the boot clock.

    `store` records events in whose file names the secrets are already hidden.
    """

    def __init__(
        self,
        begin: BeginRun,
        writer: RunWriter,
        root: Root,
        redactor: Redactor,
        owner: Owner | None,
        store: Callable[[list[Event], int], None],
    ) -> None:
        self._begin, self._writer, self._store, self._run = begin, writer, store, writer.evaluator.run
        sandbox = begin.sandbox
        self._is_container = bool(sandbox.start.container_id)
        # What setup did to the image's files is unknown if this worker did not see it.
        layers = sandbox.layers if self._is_container and not (begin.resumed or sandbox.late) else None
        # A sandbox that is not a container shares the host's files, and under sudo its user may not read them all.
        user = None if self._is_container else owner
        self._collector = FileCollector(writer.evaluator, root, redactor, sandbox.start, layers, user)
        self._is_agents_phase = False

    def at_start(self) -> None:
        """Begins capturing. A container does not wait for the observer, so its agent may already have begun."""
        self._follow_phase(self._begin.at + self._begin.clock_offset if self._is_container else 0)

    def before_mark(self, mark: Mark, at: int) -> None:
        if self._is_agents_phase and self._run.ends_phase(mark):
            self._capture(at)

    def after_mark(self) -> None:
        self._follow_phase(0)

    def after_records(self) -> None:
        """Captures the files if one of the policy's `verifier_commands` ended the phase, which it does with no mark."""
        if self._is_agents_phase and self._run.phase is not Phase.AGENT:
            ended_ns = self._run.timeline.stages[-1].started_ns
            self._capture(ended_ns - self._begin.clock_offset, unchanged_since_ns=ended_ns)

    def at_end(self, reason: RunEnd.Reason, at: int) -> None:
        if self._is_agents_phase:
            self._capture(at, has_mounts=not (self._is_container and reason == RunEnd.REASON_EXITED))

    def _follow_phase(self, unchanged_since_ns: int) -> None:
        if not self._is_agents_phase and self._run.phase is Phase.AGENT and not self._run.is_service:
            self._is_agents_phase = True
            with self._harmless():
                self._collector.begin_phase(unchanged_since_ns)

    def _capture(self, at: int, *, unchanged_since_ns: int = 0, has_mounts: bool = True) -> None:
        self._is_agents_phase, events = False, []
        with self._harmless():
            events = self._collector.end_phase(
                self._writer.findings, unchanged_since_ns=unchanged_since_ns, has_mounts=has_mounts
            )
        self._store(events, at)

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """Logs and swallows any error.

        No gate depends on file contents, so the run must keep its mark and its verdict.
        """
        try:
            yield
        except Exception:
            log.exception("cannot capture a sandbox's files", run=self._begin.run_id)
