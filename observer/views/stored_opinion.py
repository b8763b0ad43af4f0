"""Saves the judge model's opinion in a file of its own beside a run's verdict."""

from pathlib import Path

from observer.errors import InputError
from observer.evaluator.stored import OPINION_FILE, StoredOpinion
from observer.views.output import writing


def write_opinion(run_dir: Path, opinion: StoredOpinion) -> None:
    """Writes the opinion.

    A run's folder may come from elsewhere, so a link or a special file in its place is replaced.
    """
    path = run_dir / OPINION_FILE
    try:
        if path.is_symlink() or not path.is_file():
            path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; remove it, or drop --judge-save") from None
    with writing(path) as file:
        file.write(opinion.model_dump_json().encode() + b"\n")
