"""`observer report`: a page or a summary of recorded runs."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import click

from observer.cli.messages import complain
from observer.cli.options.reading import PATH, Logs, trajectory_option
from observer.cli.options.reviewing import Inputs, review_options
from observer.errors import InputError
from observer.evaluator import Verdict
from observer.trajectories import Pairing
from observer.views.output import STDOUT, writing
from observer.views.report import html, markdown
from observer.views.report.work import read_work
from observer.views.report.work_markdown import work_summary
from observer.views.stored import read_model


@click.command("report")
@review_options
@click.option("--html", "page", type=PATH, metavar="FILE", help="Write one self-contained page.")
@click.option("--markdown", "summary", type=PATH, metavar="FILE", help="Write a summary for CI. Default: print it.")
@click.option("--pages", is_flag=True, help="With an index, also write each run's page in a folder beside it.")
@trajectory_option
def command(inputs: Inputs, page: Path | None, summary: Path | None, pages: bool, logs: tuple[Path, ...]) -> int:
    """Report on a run: the verdict, its evidence and a timeline. Several runs get a sortable index.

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
        work = read_work(run_dir, model.verdict)
        if page:
            _write(page, html.run_page(run_dir, model, work, pairing))
        if summary:
            _write(summary, markdown.run_summary(model.verdict, pairing) + work_summary(work))
        return InputError.exit_code if trajectories.are_all_unreadable else 0
    verdicts, unreadable = selection.recorded(), list(selection.errors)
    if page:
        links = _write_pages(page, verdicts, trajectories.pair(verdicts.values()), unreadable) if pages else {}
        _write(page, html.index_page(list(verdicts.values()), links, unreadable))
    if summary:
        _write(summary, markdown.index_summary(list(verdicts.values()), unreadable))
    return InputError.exit_code if unreadable or trajectories.are_all_unreadable else 0


def _write_pages(
    index: Path, verdicts: dict[Path, Verdict], pairings: Mapping[str, Pairing], unreadable: list[str]
) -> dict[str, str]:
    folder, links = index.with_name(f"{index.stem}-runs"), {}
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}; put the index in another folder") from None
    for run_dir, verdict in verdicts.items():
        try:
            model = read_model(run_dir, verdict)
        except InputError as error:
            unreadable.append(str(error))
            complain(str(error))
            continue
        name = quote(verdict.run_id, safe="")[:200] + ".html"
        work = read_work(run_dir, model.verdict)
        _write(folder / name, html.run_page(run_dir, model, work, pairings.get(verdict.run_id)))
        verdicts[run_dir], links[verdict.run_id] = model.verdict, quote(bytes(Path(folder.name, name)))
    return links


def _write(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())
