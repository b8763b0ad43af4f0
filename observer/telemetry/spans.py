"""Turns verdicts into spans: a trial at the root, its runs below it, their steps below those."""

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
from observer.evaluator.verdict import Score, StepSummary
from observer.rules import Finding

_LIMITS = SpanLimits(max_events=1024, max_attribute_length=2000)


class _Ids(RandomIdGenerator):
    """A trace's id follows from its name, so a trial that spans hosts or comes in parts is still one trace."""

    name = ""

    def generate_trace_id(self) -> int:
        return int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:16])

    def is_trace_id_random(self) -> bool:
        return False


class SpanMaker:
    """Not safe for threads."""

    def __init__(self) -> None:
        self._ids, self._made = _Ids(), InMemorySpanExporter()
        ours = Resource.create({SERVICE_NAME: "sandbox-observer", SERVICE_VERSION: __version__})
        resource = ours.merge(OTELResourceDetector().detect())
        provider = TracerProvider(ALWAYS_ON, resource, False, id_generator=self._ids, span_limits=_LIMITS)
        provider.add_span_processor(SimpleSpanProcessor(self._made))
        self._tracer = provider.get_tracer("sandbox-observer", __version__)

    def of_run(self, run: Verdict) -> Sequence[ReadableSpan]:
        """For a run that belongs to no trial."""
        self._ids.name = run.run_id
        self._add_run(None, run, 0, run.findings)
        return self._take()

    def of_trial(
        self, trial: str, verdict: TrialVerdict | None, runs: Sequence[Verdict], new: set[str]
    ) -> Sequence[ReadableSpan]:
        """Only the runs whose ids are `new` get spans. A trial that is not over has no `verdict`."""
        self._ids.name = trial
        shares = [(run, number) for run in runs for number, part in enumerate(run.parts) if part.trial == trial]
        if not shares:
            return ()
        starts, ends = zip(*(_share(run, number)[1:] for run, number in shares), strict=True)
        root = self._start(None, "trial", min(starts), {"observer.trial": trial})
        if verdict:
            _judge(root, verdict, verdict.meta)
        for run, number in shares:
            if run.run_id in new:
                # The trial's verdict excuses its service containers, and has the findings that span runs.
                found = [each for each in (verdict or run).findings if (each.run_id, each.part) == (run.run_id, number)]
                self._add_run(root, run, number, found)
        root.end(_ns(max(ends)))
        return self._take()

    def _add_run(self, parent: Span | None, run: Verdict, number: int, findings: Sequence[Finding]) -> None:
        steps, started, ended = _share(run, number)
        facts = {"observer.run.id": run.run_id, "container.name": run.name, "container.image.name": run.image or None}
        span = self._start(parent, "run", started, facts | {"observer.lost_events": run.coverage.lost_events})
        _judge(span, run.parts[number], run.parts[number].meta)
        by_step: defaultdict[int | None, list[Finding]] = defaultdict(list)
        for finding in findings:
            by_step[finding.step].append(finding)
        for step in steps:
            child = self._start(span, f"{step.phase} step", step.started, _step_facts(step))
            _add_findings(child, by_step.pop(step.step, ()), step.started)
            child.end(_ns(max(step.finished or ended, step.started)))
        _add_findings(span, [finding for rest in by_step.values() for finding in rest], ended)
        span.end(_ns(ended))

    def _start(self, parent: Span | None, name: str, time: float, facts: dict[str, Any]) -> Span:
        context = set_span_in_context(parent) if parent else Context()
        return self._tracer.start_span(name, context, attributes=_given(facts), start_time=_ns(time))

    def _take(self) -> Sequence[ReadableSpan]:
        spans = self._made.get_finished_spans()
        self._made.clear()
        return spans


def _share(run: Verdict, number: int) -> tuple[list[StepSummary], float, float]:
    """The steps, start and end of one trial's part of a run. A later part is taken to begin with its first step."""
    first_seq, next_seq = [*(part.first_seq for part in run.parts), math.inf][number : number + 2]
    end = run.started + run.usage.wall_seconds

    def first_step_from(seq: float) -> float:
        return min((step.started for step in run.steps if step.seq >= seq), default=end)

    steps = [step for step in run.steps if first_seq <= step.seq < next_seq]
    return steps, first_step_from(first_seq) if number else run.started, first_step_from(next_seq)


def _step_facts(step: StepSummary) -> dict[str, Any]:
    return {
        "observer.step.number": step.step,
        "observer.step.name": step.name,
        "observer.actor": str(step.actor),
        "process.command_line": step.command,
        "process.exit.code": step.code,
        "observer.step.signal": step.signal,
    }


def _judge(span: Span, score: Score, meta: dict[str, str]) -> None:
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
