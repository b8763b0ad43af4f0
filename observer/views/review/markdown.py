"""A review for a pull request or a CI job's page. All that a sandbox, a harness or a person wrote is in code spans."""

from collections.abc import Iterator

from observer.review import Review, Standing
from observer.review.review import LISTED
from observer.views.report.markdown import code
from observer.views.review.words import TITLES, decisions, entries, figure_rows, size_of, task_beside
from observer.views.words import counted

_MAX_LINES = 20


def review_markdown(review: Review, *, whole: bool = False) -> str:
    return "\n".join(_lines(review, None if whole else _MAX_LINES)).rstrip() + "\n"


def _lines(review: Review, room: int | None) -> Iterator[str]:
    jobs = code(review.jobs[0]) if len(review.jobs) == 1 else counted(len(review.jobs), "job")
    yield from (f"## {jobs}: {size_of(review.trials)}, {len(review.of(Standing.CLEAN)):,} clean", "")
    if review.policy_name:
        yield from (f"Judged again under the policy {code(review.policy_name)}.", "")
    yield from ("| Figure | Value | |", "|---|---|---|")
    yield from (f"| {name} | **{value}** | {remark} |" for name, value, remark in figure_rows(review))
    yield ""
    for message in (*review.errors, *review.warnings)[:room]:
        yield from (f"**Warning:** {code(message)}", "")
    for standing in LISTED:
        (title, effect), trials = TITLES[standing], review.of(standing)
        yield from (f"### {title}: " + (f"{counted(len(trials), 'trial')}, {effect}" if trials else "none"), "")
        for group in review.groups(standing):
            yield f"- {code(group.cause)}: {size_of(group.trials)}"
            lines, left_out = entries(group, room)
            for trial, others in lines:
                task = f" ({code(task_beside(trial))})" if task_beside(trial) else ""
                beside = f" and {others:,} more" if others else task
                yield f"  - {code(review.label(trial))}{beside}: {code(trial.reason)}"
            yield from [f"  - and {left_out:,} more"] * bool(left_out)
        yield from [""] * bool(trials)
    if made := decisions(review):
        yield from (f"### Decided: {counted(len(made), 'decision')}", "")
        for trial, decision in made[:room]:
            yield f"- {code(review.label(trial))}, {code(decision.rule)}: {code(str(decision))}"
        yield from [f"- and {len(made) - len(made[:room]):,} earlier"] * (len(made[:room]) < len(made))
