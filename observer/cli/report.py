"""`observer report`: a page or a summary of recorded runs."""

from dataclasses import replace
from pathlib import Path

import click

from observer.cli.options.pages import pages_option, write_review
from observer.cli.options.reading import PATH, Logs, trajectory_option
from observer.cli.options.reviewing import Inputs, selection_options
from observer.errors import InputError
from observer.review.selection import Selection
from observer.review.trial import Run
from observer.views.output import STDOUT, write_text
from observer.views.report import markdown
from observer.views.report.decided import read_decided
from observer.views.report.run_page import run_page
from observer.views.report.work import read_work
from observer.views.report.work_markdown import work_summary
from observer.views.review.markdown import review_markdown
from observer.views.stored import read_model


@click.command("report")
@selection_options
@click.option("--html", "page", type=PATH, metavar="FILE", help="Write a page that needs no network.")
@click.option("--markdown", "summary", type=PATH, metavar="FILE", help="Write a summary for CI. Default: print it.")
@pages_option
@trajectory_option
def command(inputs: Inputs, page: Path | None, summary: Path | None, pages: bool | None, logs: tuple[Path, ...]) -> int:
    """Report on a run: the verdict, its evidence and a timeline. Several runs get the page of `observer review`.

    A PATH is a run, a folder of runs, or a harness's results, as for `observer review`.
    Exits 0 whatever the gate, and 2 if a run cannot be read.
    """
    if pages and page in (None, STDOUT):
        raise InputError("--pages puts a folder beside the index; name the index with --html FILE")
    summary = summary or (None if page else STDOUT)
    trajectories, selection = Logs(logs), inputs.select()
    if (only := selection.exactly(1)) and not pages:
        [(run_dir, verdict)] = only.items()
        model = read_model(run_dir, verdict)
        pairing = trajectories.pair([model.verdict]).get(model.verdict.run_id)
        trial = next(iter(selection.trials_of(selection.runs[0]).values()), None)
        run, work = read_decided(run_dir, model.verdict, trial), read_work(run_dir, model.verdict)
        if page:
            write_text(page, run_page(run_dir, model, run, work, inputs.arguments, pairing))
        if summary:
            write_text(summary, markdown.run_summary(run, pairing) + work_summary(work))
        return InputError.exit_code if trajectories.are_all_unreadable else 0
    verdicts, unreadable = selection.recorded(), list(selection.errors)
    if page:
        unreadable += write_review(selection.review, page, inputs, pages, trajectories.pair(verdicts.values()))
    if summary:
        write_text(summary, _summary(selection, unreadable))
    return InputError.exit_code if unreadable or trajectories.are_all_unreadable else 0


def _summary(selection: Selection, unreadable: list[str]) -> str:
    """The Markdown for several runs: the review, and then a table of the runs unless a harness's results were named."""
    review = review_markdown(replace(selection.review, errors=unreadable))
    if not selection.runs or (not selection.is_whole and any(trial.result for trial in selection.review.trials)):
        return review
    runs = [
        (read_decided(path, verdict), selection.trials_of(Run(path, verdict)).values())
        for path, verdict in selection.recorded().items()
    ]
    return f"{review}\n{markdown.runs_table(runs)}"
