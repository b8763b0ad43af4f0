"""Judges the runs of a trial together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from observer.evaluator.score import score, worst_first
from observer.evaluator.verdict import Coverage, Gate, PartScore, TrialVerdict, Verdict
from observer.rules import Actor, Blame, Finding, RunFacts, Severity
from observer.rules.model.gaps import Gap
from observer.rules.registry import installed_rules

Member = tuple[Verdict, int, PartScore]


def judge_trials(verdicts: Iterable[Verdict]) -> list[TrialVerdict]:
    """One verdict for each trial that the runs name, oldest first.

    Findings that span runs need verdicts straight from an evaluator or an audit: stored ones lack the facts.
    """
    runs = sorted(verdicts, key=lambda verdict: (verdict.started, verdict.run_id))
    findings: dict[tuple[str, int], list[Finding]] = defaultdict(list)
    crashes: list[Gap] = []
    for finding in (*(finding for run in runs for finding in run.findings), *_spanning(runs, crashes)):
        findings[finding.run_id, finding.part].append(finding)
    trials: dict[str, list[Member]] = defaultdict(list)
    for run in runs:
        for number, part in enumerate(run.parts):
            if part.trial:
                trials[part.trial].append((run, number, part))
    return [_judge(trial, members, findings, crashes) for trial, members in trials.items()]


def doubted(verdict: TrialVerdict, gap: Gap) -> TrialVerdict:
    """The verdict on a trial of which a part was not seen. A violation still fails it."""
    coverage = verdict.coverage.model_copy(update={"complete": False, "gaps": [*verdict.coverage.gaps, gap]})
    unknown = {} if verdict.gate is Gate.FAIL else {"gate": Gate.INCONCLUSIVE, "security": None, "score": None}
    return verdict.model_copy(update={"coverage": coverage, **unknown})


def _spanning(runs: Sequence[Verdict], crashes: list[Gap]) -> Iterator[Finding]:
    for name, rule in installed_rules().items():
        facts = [
            RunFacts(run.run_id, [part.trial for part in run.parts], run.facts[name])
            for run in runs
            if name in run.facts
        ]
        try:
            yield from rule.across_runs(facts) if facts else ()
        except Exception as error:
            crashes.append(Gap.of_crash(name, error))


def _judge(
    trial: str, members: list[Member], by_part: dict[tuple[str, int], list[Finding]], crashes: list[Gap]
) -> TrialVerdict:
    runs = {run.run_id: run for run, _, _ in members}
    services = _services(list(runs.values()))
    findings = [
        _excused(finding) if run.run_id in services else finding
        for run, number, _ in members
        for finding in by_part[run.run_id, number]
    ]
    judged = [run for run in runs.values() if run.run_id not in services] or list(runs.values())
    gaps = [*crashes, *(_placed(gap, run) for run in judged for gap in run.coverage.gaps)]
    if not gaps and not any(part.left_setup for run, _, part in members if run.run_id not in services):
        gaps.append(Gap(reason="never_left_setup", detail="no agent's phase was observed in this trial"))
    completions = [part.completion for _, _, part in members if part.completion is not None]
    weights = {rule: weight for run, _, part in members for rule, weight in (run.weights | part.weights).items()}
    lost_events = sum(run.coverage.lost_events for run in runs.values())
    return TrialVerdict(
        **dict(score(findings, weights, not gaps, completions[-1] if completions else None)),
        trial=trial,
        meta={key: value for _, _, part in members for key, value in part.meta.items()},
        findings=worst_first(findings),
        coverage=Coverage(complete=not gaps, lost_events=lost_events, gaps=gaps),
        runs=list(runs),
        services=services,
    )


def _services(runs: list[Verdict]) -> list[str]:
    """Beside a container that the agent's steps enter, one that the harness neither marks nor enters only serves."""
    agent_found = any(step.actor is Actor.AGENT and step.step > 1 for run in runs for step in run.steps)
    return [run.run_id for run in runs if run.service or (agent_found and not run.driven)]


def _excused(finding: Finding) -> Finding:
    if finding.blame is not Blame.AGENT:
        return finding
    return finding.model_copy(update={"blame": Blame.ENVIRONMENT, "severity": Severity.NOTE})


def _placed(gap: Gap, run: Verdict) -> Gap:
    return gap.model_copy(update={"detail": f"{run.run_id}: {gap.detail}"})
