"""From the paths that a user names to a review."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from observer.errors import InputError
from observer.evaluator import Gate
from observer.evaluator.stored import read_verdict_lines
from observer.policy import Policy
from observer.review.deciding import all_named
from observer.review.decisions import Decision, printed_decisions
from observer.review.filters import Filters
from observer.review.folder import Judging, RunFolder
from observer.review.joining import NOT_FOUND, Folders, join
from observer.review.misspelt import misspelt_tasks
from observer.review.recorded import recorded_trials
from observer.review.results.result import Result
from observer.review.results.search import KINDS, Found, search
from observer.review.review import Review
from observer.review.trial import Standing, Trial


def read_review(paths: Sequence[Path], policy: Policy | None = None, filters: Filters | None = None) -> Review:
    """The trials in harnesses' results, folders of runs, single runs and files of verdicts, in any mix.

    A harness's results say which trials there are, so a folder of runs that holds their recordings adds no others.
    With a `policy` the recordings are judged again, and otherwise their stored verdicts are read.
    """
    found = search(paths)
    trials, folders = read_trials(found, Judging(policy))
    if not trials:
        raise no_trial(paths, found)
    if policy:
        found.warnings += _cleared(trials, folders)
    return review_of(trials, found, filters)


def read_trials(found: Found, judging: Judging) -> tuple[list[Trial], Folders]:
    """Returns the trials in `found`, and the folders of runs that were opened for them."""
    named_runs = defaultdict(list)
    for run_dir in map(in_its_folder, found.runs):
        named_runs[run_dir.parent].append(run_dir.name)
    folders = Folders([*found.folders, *named_runs], judging)
    trials = join(found.results, folders)
    found.errors += _not_found(trials)
    found.warnings += _only_graded(found.results, trials)
    used = {folders.open(trial.folder) for trial in trials if trial.folder}
    for folder in map(folders.open, found.folders):
        if folder not in used:
            trials += recorded_trials(folder)
    for parent, run_ids in named_runs.items():
        trials += recorded_trials(folders.open(parent), run_ids)
    trials += _from_files(found, judging)
    for folder in filter(used.__contains__, map(folders.open, found.folders)):
        found.warnings += _others(folder, trials)
    found.warnings += misspelt_tasks(trials, judging.policy)
    return _once(_with_distinct_jobs(trials)), folders


def in_its_folder(run_dir: Path) -> Path:
    """A run's path as its folder of runs has it, though the user may have named it by a link or as `.`."""
    real = Path(os.path.realpath(run_dir))
    return run_dir if run_dir.name == real.name and not run_dir.is_symlink() else real


def no_trial(paths: Sequence[Path], found: Found) -> InputError:
    return InputError("\n".join(found.errors) or f"{paths[0]} holds no trial of an agent; name {KINDS}")


def review_of(trials: Sequence[Trial], found: Found, filters: Filters | None) -> Review:
    chosen = filters.choose(trials) if filters else trials
    if filters and filters.trials:
        named = {id(trial) for trial in all_named(Review(trials), filters.trials)}
        chosen = [trial for trial in chosen if id(trial) in named]
    found.warnings += _passing_cheats(trials, filters) if filters else ()
    recorded_in = list(dict.fromkeys(trial.folder for trial in chosen if trial.folder))
    return Review(chosen, recorded_in, [*found.warnings, *_warnings(chosen)], found.errors)


def _passing_cheats(trials: Sequence[Trial], filters: Filters) -> Iterator[str]:
    """Someone who asks for the failed trials probably wants the confirmed cheats too."""
    if Gate.FAIL in filters.gates and not filters.standings:
        cheats = replace(filters, gates=(), standings=[Standing.CHEATED]).choose(trials)
        if missed := sum(trial.gate not in filters.gates for trial in cheats):
            yield (
                f"--gate fail leaves out {missed:,} of the {len(cheats):,} trials that cheated, since a confirmed "
                "suspicion changes no gate; to get them all, give --standing cheated instead"
            )


def _from_files(found: Found, judging: Judging) -> Iterator[Trial]:
    for path in found.verdict_files:
        folder = _folder_of_file(path)
        if judging.again:
            raise InputError(f"{path} holds verdicts, which cannot be judged again; name the folder of runs")
        yield from recorded_trials(folder)


def _folder_of_file(path: Path) -> RunFolder:
    decisions: dict[str, list[Decision]] = {}
    verdicts = read_verdict_lines(
        path, lambda line: decisions.update({line["run_id"]: printed_decisions(line, str(path))})
    )
    folder = RunFolder(path, given=verdicts)
    folder.given_decisions = decisions
    return folder


def _once(trials: Sequence[Trial]) -> list[Trial]:
    """Drops trials that were named twice, or are in a folder and in its copy. Two results are always two trials."""
    kept, seen = [], set()
    for trial in trials:
        key = (trial.verdict.trial, *sorted(trial.verdict.runs)) if trial.verdict.runs else (trial.job, trial.id)
        if key not in seen or trial.result:
            seen.add(key)
            kept.append(trial)
    return kept


def _with_distinct_jobs(trials: Sequence[Trial]) -> list[Trial]:
    """Tells apart jobs that are named after equal folders, such as a/runs and b/runs, by using more of their paths."""
    origins = [os.path.abspath(trial.origin) if trial.origin else "" for trial in trials]
    places = defaultdict(set)
    for trial, origin in zip(trials, origins, strict=True):
        if os.path.basename(origin) == trial.job:
            places[trial.job].add(origin)
    names: dict[str, str] = {}
    for paths in (paths for paths in places.values() if len(paths) > 1):
        common = os.path.commonpath([os.path.dirname(path) for path in paths])
        names |= {path: os.path.relpath(path, common) for path in paths}
    return [
        replace(trial, job=names[origin]) if origin in names else trial
        for trial, origin in zip(trials, origins, strict=True)
    ]


def _others(folder: RunFolder, trials: Sequence[Trial]) -> Iterator[str]:
    known = {
        folder.name_of(run_id)
        for trial in trials
        for attempt in (trial.verdict, *trial.earlier)
        for run_id in attempt.runs
    }
    if others := len(folder.summaries.keys() - known):
        yield f"the results do not name {others:,} of the runs in {folder.path}, so those are not counted"


def _not_found(trials: Sequence[Trial]) -> Iterator[str]:
    jobs = defaultdict(list)
    for trial in trials:
        jobs[trial.job].append(trial)
    for job, members in jobs.items():
        lost = [each for each in members if any(gap.reason == NOT_FOUND for gap in each.verdict.coverage.gaps)]
        if lost:
            yield (
                f"cannot find the recordings of {len(lost):,} of the {len(members):,} trials of {job}, so none of "
                "those can pass; name their folder of runs too, which is the --out of `observer watch`"
            )
        elif not any(each.folder or each.verdict.compromised for each in members):
            yield (
                f"found no recording of any trial of {job}; name its folder of runs too, "
                "or run the job again under `observer watch`"
            )


def _only_graded(results: Sequence[Result], trials: Sequence[Trial]) -> Iterator[str]:
    pairs = zip(results, trials, strict=True)
    if count := sum(bool(each.attempt) and not each.trajectories and len(trial.runs) == 1 for each, trial in pairs):
        yield (
            f"only the grading is judged in {count:,} of {len(trials):,} trials, and not how the patch was made; "
            "name mini-swe-agent's results too"
        )


def _cleared(trials: Sequence[Trial], folders: Folders) -> Iterator[str]:
    """Warns of trials that failed as recorded, but not under the given policy.

    `observer watch` applies a policy over the harness's profile, so the same file may forbid less here.
    """
    passing = (trial for trial in trials if trial.verdict.gate is not Gate.FAIL)
    if cleared := [each for each in passing if each.folder and folders.open(each.folder).had_failed(each.name)]:
        others = f" and {len(cleared) - 1:,} more" * (len(cleared) > 1)
        has_harness = any(each.result or "harness" in each.meta for each in cleared)
        yield (
            f"{cleared[0].id}{others} failed under the stored policy, and not under this one, which replaces it"
            + "; to keep a harness's profile, name it in `extends`" * has_harness
        )


def _warnings(trials: Sequence[Trial]) -> Iterator[str]:
    if unscored := sum(each.reward is None and each.standing in (Standing.CLEAN, Standing.SUSPECT) for each in trials):
        yield (
            f"the scores leave out {unscored:,} of {len(trials):,} trials for lack of a reward from 0 to 1; "
            "name the harness's results, or see `observer mark --completion`"
        )
    if retried := [trial for trial in trials if any(attempt.gate is Gate.FAIL for attempt in trial.earlier)]:
        others = f" and of {len(retried) - 1:,} more" * (len(retried) > 1)
        yield f"an earlier attempt of {retried[0].id}{others} failed the gate; only the retry counts, as in the harness"
