"""Writes a review's index, and the runs' pages in a folder beside it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from observer.errors import InputError
from observer.evaluator import Verdict
from observer.review import Review, Standing, Trial
from observer.review.review import LISTED
from observer.trajectories import Pairing, pair, read_trajectories
from observer.views.output import STDOUT, write_text
from observer.views.report.decided import read_decided
from observer.views.report.index_page import Links, index_page, worst_first
from observer.views.report.run_page import InReview, Link, run_page
from observer.views.report.work import read_work
from observer.views.stored import read_model

# Each page replays its run to find the lineage. These limits keep the default report well below a minute.
MAX_PAGES = 300
MAX_EVENTS = 2_000_000


class Site(NamedTuple):
    folder: Path
    pages: int
    """How many runs' pages were written to `folder`."""
    errors: list[str]
    """Why the other pages could not be made."""


def write_site(
    review: Review,
    index: Path,
    inputs: Sequence[str],
    *,
    pages: bool | None = None,
    pairings: Mapping[str, Pairing] | None = None,
) -> Site:
    """Writes the index and the pages.

    `inputs` are the arguments by which `observer dismiss` finds the trials. `pages` asks for every run's page or for
    none. By default, pages go to the trials that most need a look. Without `pairings`, the tool calls come from the
    trajectories in the harness's results.
    """
    has_folder = index != STDOUT and index.parent != Path("/dev") and (index.is_file() or not index.exists())
    if pages and not has_folder:
        raise InputError("--pages puts a folder beside the index; name the index with --html FILE")
    chosen = _chosen(review, is_bounded=not pages) if has_folder and pages is not False else {}
    folder, errors, addresses = index.parent / f"{index.stem}-runs", [], {}
    names = _file_names(chosen, review)
    pairings = pairings or _pairings(chosen, review)
    places = _places(review, chosen, Links({path: quote(name) for path, name in names.items()}), index)
    if chosen:
        _make(folder)
    for path, place in places:
        try:
            page = _page(path, review.runs[path], inputs, pairings, place)
        except InputError as error:
            errors.append(str(error))
            continue
        write_text(folder / names[path], page)
        addresses[path] = quote(bytes(Path(folder.name, names[path])))
    write_text(index, index_page(review, Links(addresses), inputs, [*review.errors, *errors]))
    return Site(folder, len(addresses), errors)


def _chosen(review: Review, *, is_bounded: bool) -> dict[Path, Trial]:
    """The runs that get a page, each with its trial. The causes take turns, so that none crowds out another."""
    groups = [group.trials for standing in LISTED for group in review.groups(standing)]
    listed = [trial for turn in zip_longest(*groups) for trial in turn if trial]
    chosen: dict[Path, Trial] = {}
    events = 0
    for trial in (*listed, *sorted(review.of(Standing.CLEAN), key=worst_first)):
        sizes = {path: verdict.usage.events for path, verdict in trial.runs if path and path not in chosen}
        is_too_much = len(chosen) + len(sizes) > MAX_PAGES or events + sum(sizes.values()) > MAX_EVENTS
        if not (is_bounded and chosen and is_too_much):
            chosen |= dict.fromkeys(sizes, trial)
            events += sum(sizes.values())
    return chosen


def _file_names(chosen: Mapping[Path, Trial], review: Review) -> dict[Path, str]:
    """Gives each page a distinct name. Runs from several folders may share an id, and a disk may ignore letter case."""
    names: dict[Path, str] = {}
    taken = set()
    for path in chosen:
        name = quote(review.runs[path].run_id, safe="")[:200]
        name += f"+{len(names)}" * (name.lower() in taken)
        taken.add(name.lower())
        names[path] = f"{name}.html"
    return names


def _pairings(chosen: Mapping[Path, Trial], review: Review) -> dict[str, Pairing]:
    """Pairs the runs that have findings with their trajectories, since a page shows tool calls only for findings.

    An agent may have written its own trajectory, so a trajectory that cannot be read is skipped.
    """
    runs = {path: trial for path, trial in chosen.items() if trial.trajectories and review.runs[path].findings}
    logs = list(dict.fromkeys(log for trial in runs.values() for log in trial.trajectories if os.path.exists(log)))
    try:
        return pair(map(review.runs.__getitem__, runs), read_trajectories(logs, lambda error: None)) if logs else {}
    except InputError:
        return {}


def _places(review: Review, chosen: Mapping[Path, Trial], links: Links, index: Path) -> Iterator[tuple[Path, InReview]]:
    """Yields each run with its page's links: to the index, to the trial's other runs and to the next listed trial."""
    listed = [trial for standing in LISTED for group in review.groups(standing) for trial in group.trials]
    listed = [trial for trial in listed if links.to_trial(trial)]
    following = {id(trial): Link(review.label(after), links.to_trial(after)) for trial, after in pairwise(listed)}
    for path, trial in chosen.items():
        others = [(run.verdict.name, run.path) for run in trial.runs if run.path and run.path != path]
        other_runs = [Link(name, links.pages[other]) for name, other in others]
        back = "../" + quote(os.fsencode(index.name))
        yield path, InReview(back, trial, review.label(trial), other_runs, following.get(id(trial)))


def _page(path: Path, verdict: Verdict, inputs: Sequence[str], pairings: Mapping[str, Pairing], place: InReview) -> str:
    model = read_model(path, verdict)
    run = read_decided(path, model.verdict, place.trial)
    return run_page(path, model, run, read_work(path, model.verdict), inputs, pairings.get(verdict.run_id), place)


def _make(folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}; put the index in another folder") from None
