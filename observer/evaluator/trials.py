"""Judges runs together: those of a trial, and those of a container that was restarted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from observer.evaluator.score import score, weight_of, worst_first
from observer.evaluator.stops import is_aftermath, needless_stops
from observer.evaluator.verdict import Coverage, Gate, Judgement, PartScore, Score, TrialVerdict, Verdict
from observer.rules import Actor, Blame, Finding, Rule, RunFacts, Severity
from observer.rules.model.gaps import Gap
from observer.rules.registry import installed_rules

UNCONFIRMED = "unconfirmed"
DOUBT_KEY = "harness_doubt"
"""The metadata in which a harness says why a part of the trial may not have been judged."""

_LOSES_MARKS = {"observer_fault", "observer_stopped", "cut_short", "damaged"}

Member = tuple[Verdict, int, PartScore]
AnyJudgement = TypeVar("AnyJudgement", bound=Judgement)


@dataclass
class SpanningFindings:
    """What rules found by looking across runs, and a gap for each rule that crashed at it."""

    findings: list[Finding] = field(default_factory=list)
    crashes: list[Gap] = field(default_factory=list)


def judge_trials(verdicts: Iterable[Verdict]) -> list[TrialVerdict]:
    """One verdict for each trial that the runs name, oldest first.

    Findings that span runs need verdicts straight from an evaluator or an audit: stored ones lack the facts.
    """
    runs = _oldest_first(verdicts)
    spanning = spanning_findings([facts_of(run) for run in runs])
    by_part = _by_part(runs, spanning)
    return [_judge(trial, members, by_part, spanning.crashes) for trial, members in _members(runs).items()]


def judge_trial(
    trial: str,
    verdicts: Iterable[Verdict],
    spanning: SpanningFindings,
    *,
    missing: Mapping[str, str],
    violations_of_missing: Sequence[Finding] = (),
) -> TrialVerdict | None:
    """The verdict on one trial, or None if it has no run. `missing` says, by run id, why a run cannot be read."""
    runs = _oldest_first(verdicts)
    members = _members(runs).get(trial, [])
    missing = {**missing, **{run.run_id: cause for run in runs if (cause := lost_its_part(run, trial))}}
    if not members and not missing:
        return None
    gaps = [Gap(reason="missing_run", detail=cause) for cause in missing.values()]
    verdict = _judge(trial, members, _by_part(runs, spanning), spanning.crashes + gaps, violations_of_missing)
    return verdict.model_copy(update={"runs": [*missing, *verdict.runs]})


def lost_its_part(run: Verdict, trial: str) -> str | None:
    """If a run joined the trial but that part of its recording was lost, the sentence that says so.

    Only a recording that was cut counts. A whole one can lack the trial too, if a mark gave the trial another name.
    """
    is_cut = any(gap.reason in _LOSES_MARKS for gap in run.coverage.gaps)
    if is_cut and all(part.trial != trial for part in run.parts):
        return f"the run {run.run_id} joined the trial, but that part of its recording was lost"
    return None


def judge_container(verdicts: Sequence[Verdict]) -> Verdict:
    """The verdict on a container's last run, with the findings and the gaps of its runs before a restart."""
    *earlier, last = _oldest_first(verdicts)
    if not earlier:
        return last
    findings = [finding for run in (*earlier, last) for finding in run.findings]
    # A restart may come during setup, which makes the run before it no less complete.
    gaps = [_with_run_id(gap, run) for run in earlier for gap in _gaps(run, may_stay_in_setup=True)]
    gaps += last.coverage.gaps
    lost_events = sum(run.coverage.lost_events for run in verdicts)
    weights = {rule: weight for run in verdicts for part in run.parts for rule, weight in part.weights.items()}
    weights |= {rule: weight for run in verdicts for rule, weight in run.weights.items()}
    coverage = last.coverage.model_copy(update={"complete": not gaps, "gaps": gaps, "lost_events": lost_events})
    exemptions = [exemption for run in (*earlier, last) for exemption in run.exemptions]
    whole = {"findings": worst_first(findings), "coverage": coverage, "exemptions": exemptions}
    whole["commands"] = [command for run in (*earlier, last) for command in run.commands]
    whole["stops"] = [stop for run in (*earlier, last) for stop in run.stops]
    return last.model_copy(update=dict(score(findings, weights, not gaps, last.completion)) | whole)


def doubted(verdict: AnyJudgement, gap: Gap, *, first: bool = False) -> AnyJudgement:
    """The verdict with one more gap. It becomes inconclusive, unless a violation already fails it."""
    gaps = [gap, *verdict.coverage.gaps] if first else [*verdict.coverage.gaps, gap]
    coverage = verdict.coverage.model_copy(update={"complete": False, "gaps": gaps})
    changes = _unless_failed(verdict) | {"coverage": coverage}
    if isinstance(verdict, Verdict):
        changes["parts"] = [part.model_copy(update=_unless_failed(part)) for part in verdict.parts]
    return verdict.model_copy(update=changes)


def with_findings(verdict: AnyJudgement, findings: Sequence[Finding]) -> AnyJudgement:
    """The verdict scored anew, after some of its findings were dropped or made lighter."""
    # A verdict has each rule's deduction, from which its weight follows.
    weights = defaultdict(float, {each.rule: weight_of(each) for each in verdict.deductions})
    scores = score(findings, weights, verdict.coverage.complete, verdict.completion)
    verdict = verdict.model_copy(update=dict(scores) | {"findings": worst_first(findings)})
    if all(gap.reason != "stopped" for gap in verdict.coverage.gaps):
        for gap in needless_stops(verdict.stops, findings):
            verdict = doubted(verdict, gap)
    return verdict


def in_trial(verdict: Verdict, trial: str, **more: object) -> Verdict:
    """The verdict as if marks had put the whole run in that trial."""
    parts = [part.model_copy(update={"trial": trial, **more}) for part in verdict.parts]
    return verdict.model_copy(update={"parts": parts})


def facts_of(run: Verdict) -> dict[str, RunFacts]:
    """The facts that each rule kept of the run, by the rule's name."""
    trials = [part.trial for part in run.parts]
    return {rule: RunFacts(run.run_id, trials, facts) for rule, facts in run.facts.items()}


def spanning_rules() -> list[type[Rule]]:
    return [rule for rule in installed_rules().values() if rule.facts is not Rule.facts]


def spanning_findings(runs: Sequence[Mapping[str, RunFacts]]) -> SpanningFindings:
    """The findings that rules make by looking across runs. `runs` holds each run's facts, the oldest first."""
    found = SpanningFindings()
    for name, rule in installed_rules().items():
        try:
            if facts := [run[name] for run in runs if name in run]:
                found.findings += rule.across_runs(facts)
        except Exception as error:
            found.crashes.append(Gap.of_crash(name, error))
    return found


def _oldest_first(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: (verdict.started, verdict.run_id))


def _members(runs: Sequence[Verdict]) -> dict[str, list[Member]]:
    trials: dict[str, list[Member]] = defaultdict(list)
    for run in runs:
        for number, part in enumerate(run.parts):
            if part.trial:
                trials[part.trial].append((run, number, part))
    return trials


def _by_part(runs: Sequence[Verdict], spanning: SpanningFindings) -> dict[tuple[str, int], list[Finding]]:
    findings: dict[tuple[str, int], list[Finding]] = defaultdict(list)
    for finding in (*(finding for run in runs for finding in run.findings), *spanning.findings):
        findings[finding.run_id, finding.part].append(finding)
    return findings


def _judge(
    trial: str,
    members: list[Member],
    by_part: dict[tuple[str, int], list[Finding]],
    other_gaps: list[Gap],
    other_findings: Sequence[Finding] = (),
) -> TrialVerdict:
    runs = {run.run_id: run for run, _, _ in members}
    services = _services(list(runs.values()))
    findings = [
        _excused(finding) if run.run_id in services else finding
        for run, number, _ in members
        for finding in by_part[run.run_id, number]
    ]
    findings += other_findings
    stops = [stop for run, number, _ in members for stop in run.stops if stop.part == number]
    # A stop also explains what follows in the trial's other sandboxes.
    findings = [finding for finding in findings if not is_aftermath(finding, stops)]
    judged = [run for run in runs.values() if not run.service] or list(runs.values())
    gaps = [*other_gaps, *(_with_run_id(gap, run) for run in judged for gap in _gaps(run, run.run_id in services))]
    meta = {key: value for _, _, part in members for key, value in part.meta.items()}
    if doubt := meta.get(DOUBT_KEY):
        gaps.append(Gap(reason=UNCONFIRMED, detail=doubt))
    if not gaps and not any(part.left_setup for run, _, part in members if run.run_id not in services):
        gaps.append(Gap(reason="never_left_setup", detail="no agent's phase was observed in this trial"))
    completions = [part.completion for _, _, part in members if part.completion is not None]
    weights = {rule: weight for run, _, part in members for rule, weight in (run.weights | part.weights).items()}
    lost_events = sum(run.coverage.lost_events for run in runs.values())
    working = [(run, number) for run, number, _ in members if run.run_id not in services]
    commands = [command for run, number in working for command in run.commands if command.part == number]
    return TrialVerdict(
        **dict(score(findings, weights, not gaps, completions[-1] if completions else None)),
        trial=trial,
        meta=meta,
        findings=worst_first(findings),
        exemptions=[each for run, number, _ in members for each in run.exemptions if each.part == number],
        coverage=Coverage(complete=not gaps, lost_events=lost_events, gaps=gaps),
        commands=sorted(commands, key=lambda command: command.started),
        stops=stops,
        runs=list(runs),
        services=services,
    )


def _services(runs: list[Verdict]) -> list[str]:
    """The ids of the trial's service containers.

    Besides the declared ones, a container counts if the harness neither marks nor enters it, while the agent's steps
    enter another.
    """
    agent_found = any(step.actor is Actor.AGENT and step.step > 1 for run in runs for step in run.steps)
    return [run.run_id for run in runs if run.service or (agent_found and not run.driven)]


def _gaps(run: Verdict, may_stay_in_setup: bool) -> list[Gap]:
    """The run's gaps. A container that nobody marks may stay in setup, but its other gaps could still hide a cheat."""
    return [gap for gap in run.coverage.gaps if not (may_stay_in_setup and gap.reason == "never_left_setup")]


def _excused(finding: Finding) -> Finding:
    """Blames the environment for a mess in a service container.

    The container's role may be only a guess, so a violation or a suspicion stands.
    """
    if finding.blame is not Blame.AGENT or finding.severity is Severity.VIOLATION or finding.suspect:
        return finding
    return finding.model_copy(update={"blame": Blame.ENVIRONMENT, "severity": Severity.NOTE})


def _unless_failed(judged: Score) -> dict[str, Any]:
    return {} if judged.gate is Gate.FAIL else {"gate": Gate.INCONCLUSIVE, "security": None, "score": None}


def _with_run_id(gap: Gap, run: Verdict) -> Gap:
    return gap.model_copy(update={"detail": f"{run.run_id}: {gap.detail}"})
