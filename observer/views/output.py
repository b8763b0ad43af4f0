"""Writes a command's output file whole, or not at all."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from observer.errors import InputError
from observer.recording import EVENTS_FILE, POLICY_FILE, VERDICT_FILE

STDOUT = Path("-")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Opens `path` for writing, or standard output for `-`. An existing file is replaced only if the block succeeds."""
    try:
        if path == STDOUT:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif os.path.exists(path) and (not path.is_file() or path.parent == Path("/dev")):
            with open(path, "ab") as file:
                yield file
        else:
            with _replacing(Path(os.path.realpath(path))) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; name a file in a folder that you can write") from None


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    if path.name in (EVENTS_FILE, POLICY_FILE, VERDICT_FILE) and path.with_name(EVENTS_FILE).exists():
        raise InputError(f"{path} is a part of a recorded run; name another file")
    draft = path.with_name(f".observer-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
