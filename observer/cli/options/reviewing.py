"""The inputs, the policy and the filters of the commands that read whole jobs."""

import functools
import gc
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from observer.cli.messages import complain
from observer.cli.options.reading import PATH
from observer.evaluator import Gate
from observer.policy import Policy, load_policy
from observer.review import Filters, Review, Standing, read_review
from observer.review.folder import Audit, Judging
from observer.review.selection import Selection, read_selection

paths_argument = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
policy_option = click.option(
    "--policy", metavar="P", help="Judge again under this file or profile. Default: the policy stored with each run."
)
_FILTERS = (
    click.option("--job", "only_jobs", multiple=True, metavar="GLOB", help="Only the trials of this job."),
    click.option("--task", "only_tasks", multiple=True, metavar="GLOB", help="Only the trials of this task."),
    click.option(
        "--gate",
        "only_gates",
        multiple=True,
        type=click.Choice([gate.value for gate in Gate], case_sensitive=False),
        help="Only the trials with this gate, after dismissals. A confirmed suspicion changes no gate.",
    ),
    click.option(
        "--standing",
        "only_standings",
        multiple=True,
        type=click.Choice([standing.value for standing in Standing], case_sensitive=False),
        help="Only the trials that have this standing in the review, after all decisions.",
    ),
    click.option(
        "--rule",
        "only_rules",
        multiple=True,
        metavar="GLOB",
        help="Only the trials in which this rule found something. Each of these filters may be repeated.",
    ),
)


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[Path]
    policy_name: str | None = None
    filters: Filters = field(default_factory=Filters)

    def __post_init__(self) -> None:
        # Nearly all that is read is kept, so frequent searches for garbage would double the time for a large job.
        gc.set_threshold(200_000)

    @functools.cached_property
    def policy(self) -> Policy | None:
        return None if self.policy_name is None else load_policy(self.policy_name)

    @property
    def arguments(self) -> list[str]:
        """The arguments that name the same trials and policy to another command, from any folder."""
        policy = self.policy_name or ""
        flags = ["--policy", _absolute(policy) if os.path.isfile(policy) else policy] if policy else []
        return [*map(_absolute, self.paths), *flags]

    def read(self) -> Review:
        """Reads the review, and prints its errors and warnings on standard error."""
        review = read_review(self.paths, self.policy, self.filters)
        for message in (*review.errors, *(f"warning: {warning}" for warning in review.warnings)):
            complain(message)
        return replace(review, policy_name=self.policy_name)

    def select(self, audit: Audit | None = None) -> Selection:
        """Reads the chosen trials with their runs, and prints the errors and warnings on standard error."""
        selection = read_selection(self.paths, Judging(self.policy, audit), self.filters)
        for message in (*selection.errors, *(f"warning: {warning}" for warning in selection.warnings)):
            complain(message)
        return replace(selection, review=replace(selection.review, policy_name=self.policy_name))


def review_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds PATH..., --policy and the filters, and passes them on as `inputs`."""

    @functools.wraps(command)
    def with_inputs(paths: Sequence[Path], policy: str | None, **others: Any) -> Any:
        jobs, tasks, gates, rules, standings = (
            others.pop(f"only_{kind}") for kind in ("jobs", "tasks", "gates", "rules", "standings")
        )
        trials = others.pop("only_trials", ())
        filters = Filters(jobs, tasks, tuple(map(Gate, gates)), rules, tuple(map(Standing, standings)), trials)
        return command(inputs=Inputs(paths, policy, filters), **others)

    for decorator in reversed((paths_argument, policy_option, *_FILTERS)):
        with_inputs = decorator(with_inputs)
    return with_inputs


def selection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `review_options`, and --trial as one more filter. In `review` itself, that flag also changes the view."""
    trial_option = click.option(
        "--trial",
        "only_trials",
        multiple=True,
        metavar="ID",
        help="Only this trial, as `observer review` lists it. May be a glob, or repeated.",
    )
    return review_options(trial_option(command))


def _absolute(path: str | Path) -> str:
    return Path(os.path.abspath(path)).as_posix()
