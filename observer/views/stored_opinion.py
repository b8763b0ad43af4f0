"""A model's opinion, in a file of its own beside a run's verdict."""

import contextlib
from pathlib import Path

from observer.errors import InputError
from observer.evaluator import Verdict
from observer.evaluator.opinion import Opinion
from observer.evaluator.verdict import FrozenModel
from observer.inputs import TooLarge, parse_json, read_limited
from observer.views.output import writing

OPINION_FILE = "opinion.json"
_MAX_BYTES = 4 << 20


class StoredOpinion(FrozenModel):
    recording: str
    """The hash of the recording that it is about."""
    question: str
    """The SHA-256 of the instructions and the digest that the model was given."""
    judge: Opinion


def read_opinion(run_dir: Path, verdict: Verdict) -> StoredOpinion | None:
    """None if there is none that can be read, or if the recording has changed since."""
    path = run_dir / OPINION_FILE
    with contextlib.suppress(OSError, InputError, TooLarge, ValueError, RecursionError):
        if path.is_file():
            stored = StoredOpinion.model_validate(parse_json(read_limited(path, _MAX_BYTES), for_models=True))
            return stored if stored.recording == verdict.hashes.recording else None
    return None


def write_opinion(run_dir: Path, opinion: StoredOpinion) -> None:
    """A run's folder may come from elsewhere, so a link or a special file of that name is replaced and not followed."""
    path = run_dir / OPINION_FILE
    try:
        if path.is_symlink() or not path.is_file():
            path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; remove it, or drop --judge-save") from None
    with writing(path) as file:
        file.write(opinion.model_dump_json().encode() + b"\n")
