"""`observer review`: a whole job's true score, and the trials that need a person."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import click

from observer.cli.options.pages import pages_option, write_review
from observer.cli.options.reading import PATH
from observer.cli.options.reviewing import Inputs, review_options
from observer.errors import InputError
from observer.review.deciding import all_named
from observer.views.output import STDOUT
from observer.views.review.markdown import review_markdown
from observer.views.review.text import print_review
from observer.views.review.trial import print_trial


@click.command("review")
@review_options
@click.option(
    "--trial", "named", multiple=True, metavar="ID", help="Show this trial in full. May be a glob, or repeated."
)
@click.option("--all", "whole", is_flag=True, help="Show every list and every reason in full.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option("--html", "page", type=PATH, metavar="FILE", help="Also write the review as a page.")
@pages_option
def command(
    inputs: Inputs,
    named: tuple[str, ...],
    whole: bool,
    as_json: bool,
    markdown: bool,
    page: Path | None,
    pages: bool | None,
) -> int:
    """Give a job's corrected score, and list the trials that cheated, are suspect or need a rerun.

    A PATH is a Harbor job, Inspect logs, the results of mini-swe-agent or SWE-bench, a folder of runs, or one run.
    A harness's recordings are looked for near its results; if they are elsewhere, name their folder too.

    Exits 2 if a result cannot be read or the recordings cannot be found, and else 0.
    """
    if as_json and markdown:
        raise click.UsageError("give only one of --json and --markdown")
    if pages and not page:
        raise click.UsageError("--pages puts a folder beside the index; name the index with --html FILE")
    if page == STDOUT and (as_json or markdown):
        raise click.UsageError("only one of --html, --json and --markdown can go to standard output")
    review = everything = inputs.read()
    if named:
        review = replace(review, trials=all_named(review, named))
    unwritten = write_review(review, page, inputs, pages) if page else []
    if page == STDOUT:
        pass
    elif as_json:
        print(json.dumps(review.to_json()))
    elif markdown:
        sys.stdout.buffer.write(review_markdown(review, whole=whole).encode())
    elif named:
        for index, trial in enumerate(review.trials):
            print(end="\n" * bool(index))
            print_trial(everything, trial, whole=whole)
    elif review.trials:
        print_review(review, inputs.paths, policy=inputs.policy_name, whole=whole)
    else:
        print("No trial fits the filters.")
    return InputError.exit_code if review.errors or unwritten else 0
