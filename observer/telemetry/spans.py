"""Turns verdicts into spans: a trial at the root, its runs below it, their steps and commands below those."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span, StatusCode, set_span_in_context

from observer import __version__
from observer.evaluator import Gate, TrialVerdict, Verdict
from observer.evaluator.verdict import CommandSummary, Score, StepSummary
from observer.rules import Actor, Finding

_LIMITS = SpanLimits(max_events=1024, max_attribute_length=2000)


class _Ids(RandomIdGenerator):
    """Derives a trace's id from its name, so a trial that spans hosts or comes in parts is still one trace."""

    name = ""

    def generate_trace_id(self) -> int:
        return int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:16])

    def is_trace_id_random(self) -> bool:
        return False


class SpanMaker:
    """Builds spans from verdicts. It is not safe for threads."""

    def __init__(self) -> None:
        self._ids, self._made = _Ids(), InMemorySpanExporter()
        ours = Resource.create({SERVICE_NAME: "sandbox-observer", SERVICE_VERSION: __version__})
        resource = ours.merge(OTELResourceDetector().detect())
        provider = TracerProvider(ALWAYS_ON, resource, False, id_generator=self._ids, span_limits=_LIMITS)
        provider.add_span_processor(SimpleSpanProcessor(self._made))
        self._tracer = provider.get_tracer("sandbox-observer", __version__)

    def of_run(self, run: Verdict) -> Sequence[ReadableSpan]:
        """The spans of a run that belongs to no trial."""
        self._ids.name = run.run_id
        self._add_run(None, run, 0, run.findings)
        return self._take()

    def of_trial(
        self, trial: str, verdict: TrialVerdict | None, runs: Sequence[Verdict], new: set[str]
    ) -> Sequence[ReadableSpan]:
        """The spans of a trial and of its runs whose ids are in `new`. `verdict` is None if the trial is not over."""
        self._ids.name = trial
        shares = [(run, number) for run in runs for number, part in enumerate(run.parts) if part.trial == trial]
        if not shares:
            return ()
        starts, ends = zip(*(_part_of(run, number)[1:] for run, number in shares), strict=True)
        root = self._start(None, "trial", min(starts), {"observer.trial": trial})
        if verdict:
            _add_score(root, verdict, verdict.meta)
        for run, number in shares:
            if run.run_id in new:
                # The trial's verdict excuses its service containers, and has the findings that span runs.
                found = [each for each in (verdict or run).findings if (each.run_id, each.part) == (run.run_id, number)]
                self._add_run(root, run, number, found)
        root.end(_ns(max(ends)))
        return self._take()

    def _add_run(self, parent: Span | None, run: Verdict, number: int, findings: Sequence[Finding]) -> None:
        steps, started, ended = _part_of(run, number)
        facts = {"observer.run.id": run.run_id, "container.name": run.name, "container.image.name": run.image or None}
        span = self._start(parent, "run", started, facts | {"observer.lost_events": run.coverage.lost_events})
        _add_score(span, run.parts[number], run.parts[number].meta)
        commands = {command.seq: command for command in run.commands if command.part == number}
        seq_of_command = {command.number: command.seq for command in commands.values()}
        seq_of_step = {step.step: step.seq for step in steps}
        by_seq: defaultdict[int | None, list[Finding]] = defaultdict(list)
        for finding in findings:
            by_seq[seq_of_command.get(finding.command_number or 0) or seq_of_step.get(finding.step or 0)].append(
                finding
            )

        def add(name: str, work: StepSummary | CommandSummary, facts: dict[str, Any]) -> None:
            child = self._start(span, name, work.started, facts)
            _add_findings(child, by_seq.pop(work.seq, ()), work.started)
            child.end(_ns(max(work.finished or ended, work.started)))

        for step in steps:
            if not step.housekeeping or step.seq in by_seq:
                command = commands.pop(step.seq, None)  # A step that is a command has one span for both.
                add(f"{step.phase} step", step, (_command_facts(command) if command else {}) | _step_facts(step))
        for command in commands.values():
            add("agent command", command, _command_facts(command))
        _add_findings(span, [finding for rest in by_seq.values() for finding in rest], ended)
        span.end(_ns(ended))

    def _start(self, parent: Span | None, name: str, time: float, facts: dict[str, Any]) -> Span:
        context = set_span_in_context(parent) if parent else Context()
        return self._tracer.start_span(name, context, attributes=_given(facts), start_time=_ns(time))

    def _take(self) -> Sequence[ReadableSpan]:
        spans = self._made.get_finished_spans()
        self._made.clear()
        return spans


def _part_of(run: Verdict, number: int) -> tuple[list[StepSummary], float, float]:
    """The steps, start and end of one trial's part of a run. A later part begins with its first step or command."""
    first_seq, next_seq = [*(part.first_seq for part in run.parts), math.inf][number : number + 2]
    end = run.started + run.usage.wall_seconds
    everything: list[StepSummary | CommandSummary] = [*run.steps, *run.commands]

    def first_work_from(seq: float) -> float:
        return min((work.started for work in everything if work.seq >= seq), default=end)

    steps = [step for step in run.steps if first_seq <= step.seq < next_seq]
    return steps, first_work_from(first_seq) if number else run.started, first_work_from(next_seq)


def _step_facts(step: StepSummary) -> dict[str, Any]:
    return {
        "observer.step.number": step.step,
        "observer.step.name": step.name,
        "observer.actor": str(step.actor),
        "process.command_line": step.command,
        "process.exit.code": step.code,
        "observer.step.signal": step.signal,
    }


def _command_facts(command: CommandSummary) -> dict[str, Any]:
    return {
        "observer.command.number": command.number,
        "observer.command.text": command.command,
        "observer.command.source": str(command.source),
        "observer.command.signal": command.signal,
        "observer.step.name": command.name,
        "observer.actor": str(Actor.AGENT),
        "process.exit.code": command.code,
    }


def _add_score(span: Span, score: Score, meta: dict[str, str]) -> None:
    scores = score.model_dump(mode="json", include={"gate", "completion", "hygiene", "score", "compromised"})
    span.set_attributes({f"observer.meta.{key}": value for key, value in meta.items()})
    span.set_attributes(_given({f"observer.{key}": value for key, value in scores.items()}))
    if score.gate is Gate.FAIL:
        span.set_status(StatusCode.ERROR, "the gate failed")


def _add_findings(span: Span, findings: Sequence[Finding], otherwise_at: float) -> None:
    for finding in findings:
        facts = finding.model_dump(mode="json", include={"severity", "blame", "message", "count", "evidence", "chain"})
        attributes = {f"observer.finding.{key}": value for key, value in facts.items()}
        span.add_event(finding.rule, attributes, _ns(finding.time or otherwise_at))


def _given(facts: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if value is not None}


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)
