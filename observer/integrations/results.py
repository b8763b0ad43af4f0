"""Writes verdicts beside a harness's own results, and tells `observer watch` where those are."""

import contextlib
import json
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

RUNS_VARIABLE = "OBSERVER_RUNS_FOLDER"
"""`observer watch` sets it to its --out."""
LIST_VARIABLE = "OBSERVER_RESULTS_LIST"
"""`observer watch` sets it to a file, in which plugins say where the harness keeps its results."""


def announce_results(path: Path) -> None:
    if listing := os.environ.get(LIST_VARIABLE):
        with contextlib.suppress(OSError), open(listing, "ab") as file:
            file.write(os.fsencode(path.absolute()) + b"\0")


def announced_results(listing: Path) -> list[Path]:
    """The paths that plugins announced. There are none if no plugin was loaded."""
    try:
        return [Path(os.fsdecode(path)) for path in dict.fromkeys(listing.read_bytes().split(b"\0")) if path]
    except OSError:
        return []


def with_runs_folder(verdict: Mapping[str, Any], folder: Path | None = None) -> dict[str, Any]:
    """Adds where the recordings are, if that is known, so that `observer review` finds them."""
    runs = folder or os.environ.get(RUNS_VARIABLE)
    return {**verdict, "runs_folder": os.path.abspath(runs)} if runs else dict(verdict)


def write_result(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step. A link in its place is replaced, and never followed."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("x", encoding="utf-8") as file:
            file.write(text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
