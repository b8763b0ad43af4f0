"""Inspect AI's logs. The summaries of a .eval archive are enough for most samples, and far smaller."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from observer.errors import InputError
from observer.evaluator import Gate
from observer.inputs import TooLarge, parse_json, read_limited
from observer.recording.membership import trial_folder_name
from observer.review.results.result import RESULT_FILE, Report, Result, at, completion, read_object, texts
from observer.trajectories.archive import ARCHIVE_FAULTS, Archive
from observer.trajectories.reader import MAX_JSON_BYTES

LOG_NAME = re.compile(r".*\.eval|\d{4}-\d\d-\d\dT.*\.json", re.IGNORECASE)
_OUR_SCORER = re.compile(r"(.*/)?observer\d*")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}

_Samples = dict[tuple[str, str], Result]
"""The samples' results, by sample id and epoch."""


def read_logs(
    paths: Iterable[Path], skip: Callable[[InputError], object], warn: Callable[[str], object]
) -> list[Result]:
    """Reads logs. `inspect eval-retry` writes a new log for the same task, so only a sample's last log counts."""
    logs = []
    for path in paths:
        try:
            logs.append((*_read(path), path))
        except InputError as error:
            skip(error)
    tasks: dict[str, _Samples] = {}
    headers = {}
    for header, samples, path in sorted(logs, key=lambda log: (str(at(log[0], "eval", "created")), log[2])):
        task_id = str(at(header, "eval", "task_id") or path)
        tasks.setdefault(task_id, {}).update(samples)
        headers[task_id] = path, header.get("status", "started")
    for path, status in headers.values():
        if status != "success":
            warn(f"the status of {path} is {str(status)[:40]!r}, so samples that never ran are not counted")
    return [result for samples in tasks.values() for result in samples.values()]


def _read(path: Path) -> tuple[dict[str, Any], _Samples]:
    try:
        if path.suffix.lower() == ".eval":
            header, samples = _archive(path)
        else:
            log = read_object(path) or {}
            header = {key: log[key] for key in ("eval", "status") if key in log}
            samples = _results(path, header, log.get("samples") or ())
    except TooLarge as cause:
        raise InputError(f"cannot read {path}: {cause}; name the folder of runs instead") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path and the file") from None
    except (*ARCHIVE_FAULTS, ValueError, LookupError, TypeError, RuntimeError):
        raise InputError(
            f"cannot read {path}: it is damaged, cut short, or not an Inspect log; copy it again"
        ) from None
    if not at(header, "eval", "task"):
        raise InputError(f"{path} is not an Inspect log; name the file as Inspect wrote it")
    if not samples:
        raise InputError(f"{path} has no samples; run the evaluation without --no-log-samples")
    return header, samples


def _archive(path: Path) -> tuple[dict[str, Any], _Samples]:
    if path.exists() and not path.is_file():
        raise ValueError("not a regular file")
    with path.open("rb") as file:
        archive = Archive(file)

        def member(name: str) -> Any:
            with archive.open(name) as stream:
                return parse_json(read_limited(stream, MAX_JSON_BYTES))

        def samples() -> Iterator[Any]:
            journal = [name for name in archive.sizes if name.startswith("_journal/summaries/")]
            for name in ["summaries.json"] if "summaries.json" in archive.sizes else journal:
                for summary in member(name):
                    stem = f"samples/{summary['id']}_epoch_{summary['epoch']}"
                    whole = next(
                        (each for each in (f"{stem}.json", f"{stem}/sample.json") if each in archive.sizes), ""
                    )
                    # A summary has long values cut, so it may lack the findings of a verdict that did not pass.
                    is_cut = at(_our_score(summary), "answer") not in (None, Gate.PASS)
                    yield member(whole) if whole and is_cut else summary

        header = member("header.json" if "header.json" in archive.sizes else "_journal/start.json")
        return header, _results(path, header, samples())


def _results(path: Path, header: object, samples: Iterable[Any]) -> _Samples:
    return {(str(sample["id"]), str(sample["epoch"])): _result(path, at(header, "eval"), sample) for sample in samples}


def _result(path: Path, spec: object, sample: dict[str, Any]) -> Result:
    task = f"{at(spec, 'task')}/{sample['id']}"
    name = str(sample.get("uuid") or f"{task}/{sample['epoch']}")
    ours, error = at(_our_score(sample), "metadata"), sample.get("error")
    with contextlib.suppress(InputError):  # The hooks write the verdict beside the log, even if no scorer ran.
        ours = read_object(path.with_suffix(".observer") / trial_folder_name(name) / RESULT_FILE) or ours
    return Result(
        id=name,
        job=path.stem,
        path=path,
        root=path.parent,
        reward=_reward(sample),
        meta=texts(
            harness="inspect", task=task, model=at(spec, "model"), agent=at(spec, "solver"), epoch=sample["epoch"]
        ),
        report=Report.of(ours),
        error=str(at(error, "message") or error or "").partition("\n")[0][:200],
        trajectories=[path],
    )


def _scores(sample: object) -> dict[str, Any]:
    return scores if isinstance(scores := at(sample, "scores"), dict) else {}


def _our_score(sample: object) -> object:
    return next((score for name, score in _scores(sample).items() if _OUR_SCORER.fullmatch(name)), None)


def _reward(sample: object) -> float | None:
    """The first score that is not ours, if it is a number from 0 to 1 or one of Inspect's grades."""
    value = next(
        (at(score, "value") for name, score in _scores(sample).items() if not _OUR_SCORER.fullmatch(name)), None
    )
    if isinstance(value, str):
        value = _GRADES.get(value, _GRADES.get(value.lower(), value))
    return completion(value)
