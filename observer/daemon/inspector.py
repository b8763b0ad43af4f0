"""Events that come from looking at a live sandbox, and not from the probes: its opening, samples and aliases."""

import time
from collections.abc import Collection
from pathlib import Path

import structlog

from observer.capture.decoding.record import Context
from observer.capture.files import survey
from observer.capture.gaps import gap
from observer.capture.probes import boot_time
from observer.capture.sampling import Sampler
from observer.daemon.messages import BeginRun
from observer.daemon.opening import opening
from observer.policy import Policy
from observer.policy.paths import literal_heads
from observer.policy.tasks import task_policy
from observer.v1.events_pb2 import Event, Gap, Mark

log = structlog.get_logger()

_USUAL_LINKS = ("/bin", "/sbin", "/lib", "/var/run", "/var/lock")
_SAMPLE_SPACING_NS = 50_000_000  # The least time between samples that events ask for.
_STALE_NS = 1_000_000_000  # A sample that is taken now would not describe a moment further back than this.
# A sandbox in which nothing has run for longer than the rules wait by default is sampled less often.
_IDLE_AFTER_NS = 8_000_000_000
_IDLE_SAMPLE_NS = 10_000_000_000
_CPU_ACCOUNTING_NS = 20_000_000  # A running task's time reaches its cgroup at the next tick, at most 10 ms away.


class SandboxInspector:
    """Looks at one live sandbox, which can hang on its files. Times called `at` are on the boot clock."""

    def __init__(self, begin: BeginRun, context: Context, policy: Policy, paths_of_all_tasks: Collection[str]) -> None:
        self._begin = begin
        self._context = context
        self._policy = self._base_policy = policy
        self._task = ("", "")  # its name, and the text of its own policy
        self._sampler = sampler = Sampler(begin.sandbox.cgroup)
        context.memory_limit = lambda: sampler.memory_limit() or begin.sandbox.environment.memory_limit_bytes
        self._paths_of_all_tasks = paths_of_all_tasks
        self._aliases: set[bytes] = set()
        self._active_at = begin.at
        self._sampled_at = 0
        self._is_behind = False

    def opening(self, run_folder: Path) -> list[Event]:
        begin, root, files = self._begin, self._context.root, self._policy.files
        tools = survey.system_tools(root, begin.at)
        events = opening(begin.sandbox, [*begin.sockets, run_folder], tools, begin.at + begin.clock_offset)
        if begin.sandbox.late:
            events.append(gap(Gap.REASON_LATE_ATTACH, "The sandbox was already running when the observer started."))
        if not root.is_open and any(path.startswith(_USUAL_LINKS) for path in (*files.protected, *files.read_only)):
            detail = "The policy names a path under a usual symlink, and the sandbox's files could not be looked at."
            events.append(gap(Gap.REASON_NO_ACCESS, detail, Gap.EVIDENCE_FILES))
        return events + self._new_aliases(begin.at)

    def aliases_after(self, mark: Mark, at: int) -> list[Event]:
        """The new aliases after a mark, which may begin a phase, or bring in a task whose policy names more paths."""
        task = mark.meta.get("task", self._task[0]), mark.policy if mark.HasField("policy") else self._task[1]
        if is_news := task != self._task:
            self._task, self._policy = task, task_policy(self._base_policy, *task)
        return self._new_aliases(at) if mark.phase or is_news else []

    def is_sample_due(self, at: int) -> bool:
        return at - self._active_at < _IDLE_AFTER_NS or at - self._sampled_at > _IDLE_SAMPLE_NS

    def was_idle(self, since: int, until: int) -> bool:
        """Whether it is certain that nothing ran in the sandbox between these times."""
        time.sleep(max(0, until + _CPU_ACCOUNTING_NS - boot_time()) / 1e9)
        return self._sampler.is_idle_since(since)

    def sample_on_schedule(self, at: int) -> list[Event]:
        if boot_time() - at > _STALE_NS:
            return self._skipped()
        events = self.sample(at)
        if len(events) > 1:  # Some process has changed.
            self._active_at = at
        return events

    def sample_on_request(self, at: int) -> list[Event]:
        """Takes a sample after the records up to `at`, if the decoder asked for one."""
        self._active_at = at
        if not self._context.wants_sample or boot_time() - self._sampled_at < _SAMPLE_SPACING_NS:
            return []
        return self._skipped() if boot_time() - at > _STALE_NS else self.sample(at)

    def sample(self, at: int) -> list[Event]:
        processes = self._context.processes
        self._context.wants_sample, self._sampled_at, self._is_behind = False, boot_time(), False
        try:
            events = self._sampler.sample(process for process in processes if process.pid)
        except Exception as error:  # The mark or the end that comes after a sample must not be lost with it.
            log.exception("cannot sample a sandbox", run=self._begin.run_id)
            return [gap(Gap.REASON_OBSERVER_FAULT, f"A sample failed ({type(error).__name__}); the log has the cause.")]
        for process in [each for each in processes if each.gone or (each.exited and not each.pid)]:
            processes.remove(process)
        return events

    def _skipped(self) -> list[Event]:
        """The gap for a skipped sample. Only the first of several in a row gets one."""
        was_behind, self._is_behind = self._is_behind, True
        detail = "The observer fell behind and skipped samples, so it may have missed faults of hygiene."
        return [] if was_behind else [gap(Gap.REASON_SAMPLES_SKIPPED, detail, Gap.EVIDENCE_ACTIVITY)]

    def _new_aliases(self, at: int) -> list[Event]:
        context, files = self._context, self._policy.files
        # A task may be named only once its container has gone, so the symlinks of all tasks are followed.
        named = sorted({*self._paths_of_all_tasks, *self._policy.named_paths()})
        aliases = [
            *survey.symlink_aliases(context.resolver, [path.encode() for path in named], at),
            *survey.hard_link_aliases(context.root, literal_heads(files.protected)),
            *survey.hard_link_aliases(context.root, literal_heads(files.read_only)),
        ]
        new = {key: alias for alias in aliases if (key := alias.SerializeToString()) not in self._aliases}
        self._aliases.update(new)
        return [Event(alias=alias) for alias in new.values()]
