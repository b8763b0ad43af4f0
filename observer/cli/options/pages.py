"""The pages that `observer review --html` and `observer report --html` both write."""

from collections.abc import Mapping
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.cli.options.reviewing import Inputs
from observer.review import Review
from observer.trajectories import Pairing
from observer.views.words import counted

pages_option = click.option(
    "--pages/--no-pages",
    default=None,
    help="Write a page for every run beside the index, or for none. Default: for the 300 that most need review.",
)


def write_review(
    review: Review, index: Path, inputs: Inputs, pages: bool | None, pairings: Mapping[str, Pairing] | None = None
) -> list[str]:
    """Writes the review's pages. Prints and returns the errors of the pages that could not be made."""
    from observer.views.report.site import write_site  # A review in the terminal need not wait for the templates.

    site = write_site(review, index, inputs.arguments, pages=pages, pairings=pairings)
    for error in site.errors:
        complain(error)
    if site.pages:
        complain(f"wrote {index}, and {counted(site.pages, 'page')} that it links to in {site.folder}/")
    return site.errors
