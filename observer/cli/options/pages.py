"""The pages that `observer review --html` and `observer report --html` both write."""

from collections.abc import Mapping
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.cli.options.reviewing import Inputs
from observer.review import Review
from observer.trajectories import Pairing

pages_option = click.option(
    "--pages/--no-pages",
    default=None,
    help="Write a page for every run beside the index, or for none. Default: for up to 300, those to review first.",
)


def write_review(
    review: Review, index: Path, inputs: Inputs, pages: bool | None, pairings: Mapping[str, Pairing] | None = None
) -> list[str]:
    """Says and returns why some runs' pages could not be made."""
    from observer.views.report.site import write_site  # A review in the terminal need not wait for the templates.

    errors = write_site(review, index, inputs.arguments, pages=pages, pairings=pairings)
    for error in errors:
        complain(error)
    return errors
