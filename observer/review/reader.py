"""From the paths that a user names to a review."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from observer.errors import InputError
from observer.evaluator import Gate
from observer.evaluator.stored import read_verdict_lines
from observer.policy import Policy
from observer.review.filters import Filters
from observer.review.folder import RunFolder
from observer.review.joining import NOT_FOUND, Folders, join
from observer.review.recorded import recorded_trials
from observer.review.results.search import KINDS, Found, search
from observer.review.review import Review
from observer.review.trial import Standing, Trial


def read_review(paths: Sequence[Path], policy: Policy | None = None, filters: Filters | None = None) -> Review:
    """The trials in harnesses' results, folders of runs, single runs and files of verdicts, in any mix.

    A harness's results say which trials there are, so a folder of runs that holds their recordings adds no others.
    With a `policy` the recordings are judged again, and otherwise their stored verdicts are read.
    """
    found = search(paths)
    named_runs = defaultdict(list)
    for run_dir in found.runs:
        real = Path(os.path.realpath(run_dir))
        is_plain = run_dir.name == real.name and not run_dir.is_symlink()
        named_runs[run_dir.parent if is_plain else real.parent].append(real.name)
    folders = Folders([*found.folders, *named_runs], policy)
    trials = join(found.results, folders)
    found.errors += _not_found(trials)
    used = {folders.open(trial.folder) for trial in trials if trial.folder}
    for folder in map(folders.open, found.folders):
        if folder not in used:
            trials += recorded_trials(folder)
    for parent, run_ids in named_runs.items():
        trials += recorded_trials(folders.open(parent), run_ids)
    trials += _from_files(found, policy)
    if not (trials := _once(trials)):
        raise InputError("\n".join(found.errors) or f"{paths[0]} holds no trial of an agent; name {KINDS}")
    chosen = filters.choose(trials) if filters else trials
    recorded_in = list(dict.fromkeys(trial.folder for trial in chosen if trial.folder))
    return Review(chosen, recorded_in, [*found.warnings, *_warnings(chosen)], found.errors)


def _from_files(found: Found, policy: Policy | None) -> Iterator[Trial]:
    for path in found.verdict_files:
        verdicts = read_verdict_lines(path)
        if policy:
            raise InputError(f"{path} holds verdicts, which --policy cannot judge again; name the folder of runs")
        yield from recorded_trials(RunFolder(path, given=verdicts))


def _once(trials: Sequence[Trial]) -> list[Trial]:
    """A trial may be named twice, or be in a folder and in its copy. But two results are always two trials."""
    kept, seen = [], set()
    for trial in trials:
        key = (trial.verdict.trial, *sorted(trial.verdict.runs)) if trial.verdict.runs else (trial.job, trial.id)
        if key not in seen or trial.result:
            seen.add(key)
            kept.append(trial)
    return kept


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


def _warnings(trials: Sequence[Trial]) -> Iterator[str]:
    if unscored := sum(each.reward is None and each.standing in (Standing.CLEAN, Standing.SUSPECT) for each in trials):
        yield (
            f"the scores leave out {unscored:,} of {len(trials):,} trials for lack of a reward from 0 to 1; "
            "name the harness's results, or see `observer mark --completion`"
        )
    if retried := [trial for trial in trials if any(attempt.gate is Gate.FAIL for attempt in trial.earlier)]:
        others = f" and of {len(retried) - 1:,} more" * (len(retried) > 1)
        yield f"an earlier attempt of {retried[0].id}{others} failed the gate; only the retry counts, as in the harness"
