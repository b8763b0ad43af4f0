"""Figures for each configuration, and the reasons to doubt that they are comparable."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from observer.errors import InputError
from observer.evaluator import Gate
from observer.review import Standing, figures_of
from observer.review.decisions import Action
from observer.review.statistics import Estimate, estimate
from observer.text import clip
from observer.views.compare.trials import ComparedTrial
from observer.views.words import counted

_USUAL_KEYS = ("model", "harness")


@dataclass(frozen=True, kw_only=True)
class Group:
    """The figures of one configuration. Each cost is the mean over the trials that report it."""

    configuration: dict[str, str | None]
    trials: int
    score: Estimate | None
    score_uncompromised: Estimate | None
    completion: Estimate | None
    hygiene: float
    gate_failures: int
    inconclusive: int
    compromised: int
    failed: int
    failed_compromised: int
    costs: dict[str, float | None]
    corrected: Estimate | None
    """This field and those below it mean the same as in `observer review`."""
    pass_at_k: dict[int, float]
    cheated: int
    suspect: int
    rerun: int
    dismissed: int
    """How many of the trials have a dismissal in force."""
    confirmed: int


@dataclass(frozen=True)
class Comparison:
    groups: list[Group]
    warnings: list[str]


def compare(trials: Sequence[ComparedTrial], by: Sequence[str]) -> Comparison:
    """Groups the trials by the metadata keys in `by`, with the best score first.

    If `by` is empty, the keys are model and harness, as far as the trials have them.
    """
    known = {key.casefold(): key for trial in trials for key in trial.facts}
    keys = [key for key in _USUAL_KEYS if key in known]
    jobs = {trial.reviewed.job for trial in trials if trial.reviewed.result}
    if len(jobs) > len({tuple(map(trial.facts.get, keys)) for trial in trials}):
        keys.append("job")  # A user who names two jobs of the same model wants to see them side by side.
    if by and trials:
        keys = [key if key in known.values() else known.get(key.casefold(), key) for key in by]
        if not any(key in known.values() for key in keys):
            given = {key for trial in trials for key in trial.reviewed.meta}
            choices = ", ".join(sorted(known.values(), key=lambda key: (key not in given, key)))
            raise InputError(
                f"no run has {' or '.join(keys)} in its metadata; group by one of {choices}, "
                f"or give it with `observer mark --meta {keys[0]}=VALUE`"
            )
    members: dict[tuple[str | None, ...], list[ComparedTrial]] = defaultdict(list)
    for trial in trials:
        members[tuple(map(trial.facts.get, keys))].append(trial)
    groups = [_group(dict(zip(keys, values, strict=True)), group) for values, group in members.items()]
    groups.sort(key=_best_first)
    return Comparison(groups, list(_warnings(trials, keys, list(members.values()))))


def _best_first(group: Group) -> tuple[float, float, str]:
    corrected, score = (-each.mean if each else 1 for each in (group.corrected, group.score))
    return corrected, score, str(group.configuration)


def _group(configuration: dict[str, str | None], trials: Sequence[ComparedTrial]) -> Group:
    costs = {key: [cost for trial in trials if (cost := trial.costs[key]) is not None] for key in trials[0].costs}
    reviewed = [trial.reviewed for trial in trials]
    figures, standings = figures_of(reviewed), Counter(trial.standing for trial in reviewed)
    actions = Counter(action for trial in reviewed for action in {each.action for each in trial.decisions.in_force})
    return Group(
        configuration=configuration,
        trials=len(trials),
        score=_estimate(trials, lambda trial: trial.score),
        score_uncompromised=_estimate(trials, lambda trial: None if trial.compromised else trial.score),
        completion=_estimate(trials, lambda trial: trial.completion),
        hygiene=round(fmean(trial.hygiene for trial in trials), 6),
        gate_failures=sum(trial.gate is Gate.FAIL for trial in trials),
        inconclusive=sum(trial.gate is Gate.INCONCLUSIVE for trial in trials),
        compromised=sum(trial.compromised for trial in trials),
        failed=sum(trial.failed for trial in trials),
        failed_compromised=sum(trial.failed and trial.compromised for trial in trials),
        costs={key: fmean(values) if values else None for key, values in costs.items()},
        corrected=figures.corrected,
        pass_at_k=figures.pass_at_k,
        cheated=standings[Standing.CHEATED],
        suspect=standings[Standing.SUSPECT],
        rerun=standings[Standing.RERUN],
        dismissed=actions[Action.DISMISS],
        confirmed=actions[Action.CONFIRM],
    )


def _estimate(trials: Sequence[ComparedTrial], measure: Callable[[ComparedTrial], float | None]) -> Estimate | None:
    values = ((trial.facts.get("task", index), measure(trial)) for index, trial in enumerate(trials))
    return estimate([(task, value) for task, value in values if value is not None])


def _warnings(
    trials: Sequence[ComparedTrial], keys: Sequence[str], groups: Sequence[Sequence[ComparedTrial]]
) -> Iterator[str]:
    if where := _differing(trials, lambda trial: trial.environment):
        yield f"the environment hashes differ{where}: the image, kernel or limits may explain a difference"
    if where := _differing(trials, lambda trial: trial.policy):
        yield f"the policies differ{where}: judge all under one with --policy"
    if "task" not in keys and len({frozenset(trial.facts.get("task") for trial in group) for group in groups}) > 1:
        yield "the configurations did not all run the same tasks"
    if 0 < (judged := sum(trial.judged for trial in trials)) < len(trials):
        yield f"only {judged:,} of {len(trials):,} trials have a judge model's ratings, which favours the others"
    for key in keys:
        if missing := sum(key not in trial.facts for trial in trials):
            yield f"{key} is not known for {counted(missing, 'trial')}; give it with `observer mark --meta`"
    if errors := Counter(error for trial in trials if (error := trial.harness_error)):
        kinds = ", ".join(f"{count:,} {clip(error, 60)}" for error, count in errors.most_common(5))
        yield f"the harness reported an error in {counted(errors.total(), 'trial')}: {kinds}"
    if unscored := sum(trial.completion is None and not trial.harness_error for trial in trials):
        yield f"the scores leave out {counted(unscored, 'trial')} with no completion; see `observer mark --completion`"
    if blind := sum(trial.gate is Gate.INCONCLUSIVE and trial.completion is not None for trial in trials):
        yield f"the scores leave out {counted(blind, 'inconclusive trial')}"


def _differing(trials: Sequence[ComparedTrial], aspect: Callable[[ComparedTrial], frozenset[str]]) -> str:
    """Says where the trials differ in `aspect`, or returns an empty string if they agree.

    Each task may have its own image and policy, so only trials of the same task must agree.
    """
    seen: dict[str, set[frozenset[str]]] = defaultdict(set)
    for trial in filter(aspect, trials):
        seen[trial.facts.get("task", "")].add(aspect(trial))
    tasks = sorted(task for task, kinds in seen.items() if len(kinds) > 1)
    if not any(tasks):
        return " between trials" * bool(tasks)
    return f" within {counted(len(tasks), 'task')}, such as {clip(tasks[-1], 60)}"
