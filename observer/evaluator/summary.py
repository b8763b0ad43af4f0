"""Puts a verdict together from the state of a run."""

from collections import defaultdict
from typing import Any

from observer.evaluator.score import score, worst_first
from observer.evaluator.verdict import CommandSummary, Coverage, Hashes, PartScore, StepSummary, Stop, Usage, Verdict
from observer.rules import Actor, Command, Finding, Phase, Run, Step
from observer.rules.exemptions import AppliedExemption
from observer.rules.model.gaps import Gap
from observer.text import printable

_ACTORS = {Phase.SETUP: Actor.HARNESS, Phase.AGENT: Actor.AGENT, Phase.VERIFY: Actor.VERIFIER}


def summarize(
    run: Run,
    findings: list[Finding],
    gaps: list[Gap],
    *,
    stops: list[Stop],
    exemptions: list[AppliedExemption],
    weights: dict[str, float],
    earlier_weights: dict[int, dict[str, float]],
    facts: dict[str, Any],
    hashes: Hashes,
    events: int,
    lost_events: int,
    final: bool,
) -> Verdict:
    gaps = [*(gap.model_copy() for gap in run.gaps.blinding.values()), *gaps]
    if run.only_init_ran and any(step.code for step in run.steps.values()) and not run.is_service:
        detail = "the container's init could not start its command; check that the image has it"
        gaps.append(Gap(reason="nothing_ran", detail=detail))
    parts = _parts(run, findings, weights, earlier_weights, complete=not gaps)
    if not run.is_service and not any(part.left_setup for part in run.parts):
        detail = "the run never left setup, so nothing was judged; mark the agent's phase with `observer mark`"
        gaps.append(Gap(reason="never_left_setup", detail=detail))
    minor_gaps = [gap.model_copy() for gap in run.gaps.minor.values()]
    housekeeping = run.commands.housekeeping_steps()
    steps = [_step(run, step, step.number in housekeeping) for step in run.steps.values()]
    return Verdict(
        **dict(score(findings, weights, not gaps, run.part.completion)),
        trial=run.part.trial,
        meta=dict(sorted(run.part.meta.items())),
        findings=worst_first(findings),
        exemptions=exemptions,
        stops=stops,
        coverage=Coverage(complete=not gaps, lost_events=lost_events, gaps=gaps, minor_gaps=minor_gaps),
        run_id=run.start.run_id,
        name=run.start.name,
        image=run.start.image,
        finished=final or run.ended_ns is not None,
        service=run.is_service,
        driven=run.marked or run.processes.entered,
        started=run.started_ns / 1e9,
        first_phase=run.timeline.stages[0].phase,
        usage=Usage(
            wall_seconds=((run.ended_ns or run.now_ns) - run.started_ns) / 1e9,
            cpu_seconds=max(run.sample.cpu_ns, run.processes.exited_cpu_ns) / 1e9,
            steps=len(steps),
            processes=run.processes.count,
            events=events,
        ),
        hashes=hashes,
        parts=parts,
        steps=steps,
        commands=[] if run.is_service else [_command(run, command) for command in run.commands.of_agent()],
        weights=weights,
        facts=facts,
    )


def _parts(
    run: Run,
    findings: list[Finding],
    weights: dict[str, float],
    earlier_weights: dict[int, dict[str, float]],
    complete: bool,
) -> list[PartScore]:
    by_part = defaultdict(list)
    for finding in findings:
        by_part[finding.part].append(finding)
    own = {part: dict(theirs.items() - weights.items()) for part, theirs in earlier_weights.items()}
    return [
        PartScore(
            **dict(
                score(
                    by_part[part.number],
                    weights | own.get(part.number, {}),
                    complete and (part.left_setup or run.is_service),
                    part.completion,
                )
            ),
            trial=part.trial,
            first_seq=part.seq,
            left_setup=part.left_setup,
            weights=dict(sorted(own.get(part.number, {}).items())),
            meta=dict(sorted(part.meta.items())),
        )
        for part in run.parts
    ]


def _step(run: Run, step: Step, housekeeping: bool) -> StepSummary:
    return StepSummary(
        step=step.number,
        name=step.name,
        command=step.command,
        phase=step.phase,
        actor=Actor.ENVIRONMENT if run.is_service or step.health_check else _ACTORS[step.phase],
        seq=step.seq,
        started=step.started_ns / 1e9,
        finished=None if step.finished_ns is None else step.finished_ns / 1e9,
        code=step.code,
        signal=step.signal,
        housekeeping=housekeeping,
    )


def _command(run: Run, command: Command) -> CommandSummary:
    return CommandSummary(
        number=command.number,
        command=printable(command.text),
        source=command.source,
        run_id=run.start.run_id,
        step=command.step.number,
        name=command.name,
        part=command.part,
        seq=command.seq,
        pid=command.pid,
        processes=command.processes,
        started=command.started_ns / 1e9,
        finished=None if command.finished_ns is None else command.finished_ns / 1e9,
        code=None if command.running else command.code,
        signal=None if command.running else command.signal,
    )
