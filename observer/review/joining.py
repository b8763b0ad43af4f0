"""Finds the recordings of each of a harness's results, and makes one trial of the two."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from observer.evaluator import TrialVerdict, judge_trials
from observer.evaluator.trials import UNCONFIRMED, doubted, in_trial, with_findings
from observer.evaluator.unobserved import NOT_OBSERVED, is_unobserved, reported_error, unobserved_trial
from observer.recording.attempts import attempt_of
from observer.recording.membership import trial_verdict_file
from observer.review.folder import Judging, RunFolder
from observer.review.nearby import folders_near
from observer.review.recorded import trial_of
from observer.review.results.result import Report, Result
from observer.review.trial import Trial
from observer.rules import Finding, Phase, Severity
from observer.rules.faults.harness_error import ERROR_KEY
from observer.rules.model.gaps import Gap
from observer.trajectories.pairing import pair, was_live_at_the_start

NOT_FOUND = "recording_not_found"
# The integration finds these gaps. It may not have reached the observer, whose folder then has a pass for the trial.
_INTEGRATIONS_GAPS = (UNCONFIRMED, "restarted", NOT_OBSERVED)


class Folders:
    """Opens each folder of runs once."""

    def __init__(self, named: Sequence[Path], judging: Judging) -> None:
        self._named, self._judging = named, judging
        self._open: dict[str, RunFolder] = {}
        self._near: dict[Path, Iterator[Path]] = {}
        self._by_spelling: dict[Path, RunFolder] = {}

    def open(self, path: Path) -> RunFolder:
        if path not in self._by_spelling:
            if (real := os.path.realpath(path)) not in self._open:
                self._open[real] = RunFolder(path, self._judging)
            self._by_spelling[path] = self._open[real]
        return self._by_spelling[path]

    def candidates(self, result: Result) -> Iterator[RunFolder]:
        """The folders to try: those that the user named, those near the result, and the one that the result names.

        In this order, a job that was copied together with its runs uses the copied recordings and decisions.
        """
        yield from map(self.open, self._named)
        if result.root not in self._near:
            self._near[result.root] = folders_near(result.root)
        # The search goes on only as far as some result needs it to.
        self._near[result.root], near = itertools.tee(self._near[result.root])
        for path in near:
            if path in self._by_spelling or _may_have(path, result):
                yield self.open(path)
        if os.path.isdir(result.report.runs_folder):
            yield self.open(Path(result.report.runs_folder))


def _may_have(folder: Path, result: Result) -> bool:
    """A quick test of whether a folder may hold the result's runs. It avoids opening the folders of other jobs."""
    run_ids = result.report.run_ids
    return (
        not run_ids
        or any(os.path.lexists(os.path.join(folder, run_id)) for run_id in run_ids)
        or (os.path.lexists(trial_verdict_file(folder, result.report.name)))
    )


@dataclass
class _Place:
    """Where a result's runs are: under a trial's name, or else matched to it here."""

    folder: RunFolder
    name: str = ""
    matched: Sequence[str] = ()
    lacks_agent: bool = False


def join(results: Sequence[Result], folders: Folders) -> list[Trial]:
    results, places = list(results), [_named_place(result, folders) for result in results]
    wanted: dict[RunFolder, set[str]] = defaultdict(set)
    for result, place in zip(results, places, strict=True):
        if place:
            wanted[place.folder].update(*map(place.folder.members, (place.name, *place.folder.attempts(result.id))))
    for folder, run_ids in wanted.items():
        folder.load(run_ids)
    unmatched = defaultdict(list)
    for index, (result, place) in enumerate(zip(results, places, strict=True)):
        if place and _lacks_the_agent(result, place):
            results[index], places[index] = replace(result, report=Report()), None
        if result.attempt and not places[index]:
            unmatched[result.root].append(index)
    for indexes in unmatched.values():
        for index, place in zip(indexes, _matched([results[index] for index in indexes], folders), strict=True):
            places[index] = place
    return [_trial(result, place) for result, place in zip(results, places, strict=True)]


def _lacks_the_agent(result: Result, place: _Place) -> bool:
    """Whether none of the runs was live when the trajectory began.

    The verdict that names them is then on an attempt whose trajectory was overwritten, or on the grading alone.
    """
    trajectory, run_ids = result.attempt and result.attempt.trajectory, place.folder.members(place.name)
    runs = place.folder.runs(run_ids)
    if not trajectory or len(runs) < len(run_ids):  # A run that cannot be read is a gap already.
        return False
    return not any(was_live_at_the_start(run.verdict, trajectory) for run in runs)


def _named_place(result: Result, folders: Folders) -> _Place | None:
    report = result.report
    for folder in folders.candidates(result) if report.name or not result.attempt else ():
        names = [report.name] if report.name else [*folder.attempts(result.id)[-1:], result.id, result.other_name]
        for name in filter(None, names):
            # Another job may have had a trial of the same name.
            if folder.has(name) and (
                not report.run_ids or not folder.members(name).isdisjoint(map(folder.name_of, report.run_ids))
            ):
                return _Place(folder, name)
    return None


def _matched(results: Sequence[Result], folders: Folders) -> Sequence[_Place | None]:
    """Matches results to runs as `observer match` does, in the first folder that has any. Nothing is written."""
    attempts = [result.attempt for result in results if result.attempt]
    trajectories = [attempt.trajectory for attempt in attempts if attempt.trajectory]
    for folder in folders.candidates(results[0]):
        folder.load(folder.summaries if trajectories else ())
        pairings = pair(folder.verdicts.values(), trajectories)
        worked_in = {pairing.trajectory.path: run_id for run_id, pairing in pairings.items()}
        graded_in = {summary.container_id: run_id for run_id, summary in folder.summaries.items()}
        places: list[_Place | None] = []
        for attempt in attempts:
            agent = attempt.trajectory and worked_in.get(attempt.trajectory.path)
            grader = attempt.grading and graded_in.get(attempt.grading.container_id)
            run_ids = [run_id for run_id in (agent, grader) if run_id]
            folder.load(run_ids)
            lacks_agent = bool(attempt.trajectory and not agent)
            places.append(_Place(folder, matched=run_ids, lacks_agent=lacks_agent) if folder.runs(run_ids) else None)
        if any(places):
            return places
    return [None] * len(results)


def _trial(result: Result, place: _Place | None) -> Trial:
    trial = _recorded(result, place) if place else None
    if trial is None:
        trial = Trial(id=result.id, job=result.job, meta={}, reward=None, verdict=_without_recording(result))
    verdict = _with_error(_with_report(trial.verdict, result.report.verdict), result)
    if result.unfinished:
        gap = Gap(reason="unfinished", detail=result.unfinished)
        verdict = doubted(verdict, gap, first=True)
    # A result without hooks may hold only the agent's half, while the runs were marked with the grading too.
    reward = verdict.completion if result.attempt and result.reward is None else result.reward
    return replace(
        trial,
        id=trial.id if result.attempt else result.id,
        job=result.job,
        meta=result.meta | verdict.meta,
        reward=reward,
        verdict=verdict,
        origin=result.root,
        result=result.path,
        trajectories=result.trajectories,
    )


def _recorded(result: Result, place: _Place) -> Trial | None:
    folder = place.folder
    if not place.matched or not result.attempt:
        verdict = folder.judge(place.name, also=result.report.run_ids)
        before = [name for name in folder.attempts(result.id) if attempt_of(name) < attempt_of(place.name)]
        earlier = filter(None, map(folder.judge, before if attempt_of(place.name)[0] == result.id else ()))
        return trial_of(folder, verdict, list(earlier)) if verdict else None
    marked = folder.trials_of(place.matched[0])[-1:]
    name = marked[0] if marked else result.attempt.trial_name(folder.summaries[place.matched[0]].container_id)
    [verdict] = judge_trials(in_trial(run.verdict, name) for run in folder.runs(place.matched))
    for run_id in place.matched:
        if run_id in folder.unreadable:
            verdict = doubted(verdict, Gap(reason="missing_run", detail=folder.unreadable[run_id]))
    if place.lacks_agent:
        verdict = doubted(verdict, Gap(reason=NOT_OBSERVED, detail="only its grading was recorded, and not the agent"))
    return trial_of(folder, verdict, is_marked=bool(marked))


def _without_recording(result: Result) -> TrialVerdict:
    """The verdict on a trial whose recording was not found. A reported violation stands, but a pass does not."""
    report = result.report
    if report.verdict and is_unobserved(report.verdict):
        return report.verdict
    if not report.run_ids:
        cause = "no recording of it was found" + f"; the harness reported {result.error}" * bool(result.error)
        return unobserved_trial(result.id, cause, {})
    gap = Gap(reason=NOT_FOUND, detail="it was observed, but its recording was not found; name the folder of runs too")
    if report.verdict:
        return doubted(report.verdict, gap)
    verdict = unobserved_trial(result.id, "", {})
    return verdict.model_copy(update={"coverage": verdict.coverage.model_copy(update={"gaps": [gap]})})


def _with_report(verdict: TrialVerdict, reported: TrialVerdict | None) -> TrialVerdict:
    """Adds what only the integration knows. After a lost mark, it knows best what can be blamed on the agent."""
    gaps = [gap for gap in reported.coverage.gaps if gap.reason in _INTEGRATIONS_GAPS] if reported else []
    if not reported or not gaps:
        return verdict
    for gap in gaps:
        if all(known.reason != gap.reason and known.detail != gap.detail for known in verdict.coverage.gaps):
            verdict = doubted(verdict, gap)
    excused = {_identity(each): each for each in reported.findings if each.severity is Severity.NOTE}
    findings = [excused.get(_identity(each), each) for each in verdict.findings]
    rules = {each.rule for each in findings}
    findings += [each for each in reported.findings if each.compromises and each.rule not in rules]
    return with_findings(verdict.model_copy(update={"meta": reported.meta | verdict.meta}), findings)


def _with_error(verdict: TrialVerdict, result: Result) -> TrialVerdict:
    """Blames the harness for an error that left a recorded trial without a reward, unless an integration did so.

    An agent that runs out of time or tokens is still graded. But SWE-bench gives 0 to any attempt with no patch.
    """
    is_graded_or_passed_on = not result.attempt and (result.reward is not None or result.report.name)
    if not result.error or is_graded_or_passed_on or ERROR_KEY in verdict.meta or not verdict.runs:
        return verdict
    meta = verdict.meta | {ERROR_KEY: result.error}
    return with_findings(
        verdict.model_copy(update={"meta": meta}), [*verdict.findings, reported_error(meta, Phase.VERIFY)]
    )


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.run_id, *finding.evidence[:1]
