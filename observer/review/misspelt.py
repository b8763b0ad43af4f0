"""Finds the keys under a policy's `tasks` that look like a mistyped name, since such a key silently does nothing."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from observer.errors import InputError
from observer.evaluator.offline import stored_policy
from observer.policy import Policy
from observer.recording import Recording
from observer.review.trial import Trial
from observer.text import clip

_MAX_POLICIES = 20  # A job has one policy. A daemon's folder may have thousands, and each takes time to parse.
_MIN_LENGTH = 5  # Shorter names, such as tar and jar, often differ by one letter on purpose.
_MAX_LENGTH = 200


def misspelt_tasks(trials: Sequence[Trial], policy: Policy | None) -> list[str]:
    """Warnings about `policy`, or else about the policies that are stored with the trials' runs."""
    tasks = {trial.task for trial in trials} - {""}
    policies = [(policy, tasks)] if policy else _stored_policies(trials)
    slips = {slip for each, judged in policies for slip in _slips(each.tasks, judged) if slip[0] not in tasks}
    return [
        f"the key {key!r} under the policy's `tasks` matched no trial, so its settings were not used; "
        f"if you meant {clip(task, 100)!r}, correct the policy, and give it to `observer review` with --policy"
        for key, task in sorted(slips)
    ]


def _stored_policies(trials: Sequence[Trial]) -> Iterator[tuple[Policy, set[str]]]:
    """Each distinct policy, with the tasks that were judged under it."""
    run_dirs: dict[str, Path] = {}
    tasks = defaultdict[str, set[str]](set)
    for trial in trials:
        for path, verdict in trial.runs:
            if path and trial.task:
                run_dirs.setdefault(verdict.hashes.policy, path)
                tasks[verdict.hashes.policy].add(trial.task)
    for digest, run_dir in islice(run_dirs.items(), _MAX_POLICIES):
        with contextlib.suppress(InputError):  # A run that cannot be read is reported elsewhere.
            yield stored_policy(Recording(run_dir)), tasks[digest]


def _slips(keys: Collection[str], tasks: set[str]) -> Iterator[tuple[str, str]]:
    """Pairs each key that matches no task with a task that no key matches, if one slip of the hand parts them."""
    matched = {key: _matched(key, tasks) for key in keys if key != "*"}
    if not (unused := [key for key, found in matched.items() if not found]):
        return
    by_variant = defaultdict(set)
    for task in tasks.difference(*matched.values()):
        for variant in _variants(task):
            by_variant[variant].add(task)
    for key in unused:
        close = {task for variant in _variants(key.strip("*")) for task in by_variant.get(variant, ())}
        if meant := min((task for task in close if not _are_of_a_series(key, task)), default=None):
            yield key, meant


def _matched(key: str, tasks: set[str]) -> set[str]:
    is_glob = re.search(r"[*?[]", key)
    return {task for task in tasks if task == key or fnmatchcase(task, key)} if is_glob else tasks & {key}


def _variants(name: str) -> set[str]:
    """The name, and the name without each of its characters.

    Two names share a variant if a character was dropped, added, replaced or moved.
    """
    name = name.casefold()
    if not _MIN_LENGTH <= len(name) <= _MAX_LENGTH:
        return set()
    return {name[:place] + name[place + 1 :] for place in range(len(name) + 1)}


def _are_of_a_series(first: str, second: str) -> bool:
    """Whether two names differ in a number or a lone letter, as task-1 and task-2 or part-a and part-b do."""
    marks = [re.findall(r"\d+|(?<![a-z])[a-z](?![a-z])", name.casefold()) for name in (first, second)]
    return marks[0] != marks[1]
