"""Finds trajectories and reads them within bounds. An agent may have been able to write them."""

import io
import itertools
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ValidationError

from observer import disk
from observer.errors import InputError
from observer.inputs import TooLarge, mistakes, parse_json, read_limited
from observer.trajectories import atif, claude_code, codex, inspect_ai, mini_swe_agent, swe_agent
from observer.trajectories.archive import ARCHIVE_FAULTS, Archive
from observer.trajectories.model import MAX_CALLS_BYTES, MAX_PARTS, ToolCall, Trajectory

MAX_JSON_BYTES = 256 << 20
MAX_LINE = 32 << 20
MAX_CALLS = 20_000

_NAMES = re.compile(r"trajectory(\.cont-\d+)?\.json|.*\.traj\.json|.*\.eval|\d{4}-\d\d-\d\dT.*\.json", re.IGNORECASE)
# An agent's own logs. Harbor keeps them beside or below the ATIF file that it made from them.
_AGENTS_NAMES = re.compile(r".*\.traj|(rollout-.*|agent-[0-9a-f]{6,}|[0-9a-f]{8}-[0-9a-f-]{27})\.jsonl", re.IGNORECASE)
_FORMATS = "give an ATIF file, an Inspect log, or the log of Claude Code, Codex, SWE-agent or mini-swe-agent"
_MAX_DEPTH = 32
_MAX_LEADING_LINES = 20
_MAX_KEPT_BYTES = 400 << 20
_BYTES_PER_ENTRY, _BYTES_PER_CALL = 1000, 250


class _Unusable(Exception):
    """A file cannot be used. The message gives the cause and the next step."""


def read_trajectories(paths: Iterable[Path], skip: Callable[[InputError], object] | None = None) -> list[Trajectory]:
    """Reads files, and searches folders. What cannot be read goes to `skip`, or else raises `InputError`."""
    found: dict[str, list[Trajectory]] = {}
    for given in paths:
        for path in (find_trajectories(given) if os.path.isdir(given) else None) or [given]:
            try:
                found[os.path.realpath(path)] = _read(path)
            except InputError as error:
                if skip is None:
                    raise
                skip(error)
    return [trajectory for trajectories in found.values() for trajectory in trajectories]


def find_trajectories(folder: Path) -> list[Path]:
    """The files below a folder that are named as the harnesses name theirs, the oldest first."""
    paths: list[Path] = []
    converted: set[Path] = set()
    for at, folders, names in os.walk(folder):
        here = Path(at)
        # Folders could be nested deeper than Python's recursion limit.
        if len(here.parts) - len(folder.parts) >= _MAX_DEPTH:
            folders.clear()
        if here.parent in converted or (here.name == "agent" and "trajectory.json" in names):
            converted.add(here)
        patterns = [_NAMES] if here in converted else [_NAMES, _AGENTS_NAMES]
        paths += (here / name for name in names if any(pattern.fullmatch(name) for pattern in patterns))
    return sorted(paths, key=lambda path: (_written(path), path))


def _written(path: Path) -> int:
    try:
        return path.lstat().st_mtime_ns
    except OSError:  # Reading it will say why.
        return 0


def _read(path: Path) -> list[Trajectory]:
    try:
        with open(path, "rb", opener=disk.open_file) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise _Unusable("it is not a regular file; save it as one first")
            found = list(_content(file, status.st_size, path))
        if any(len(trajectory.calls) > MAX_CALLS for trajectory in found):
            raise _Unusable(f"it has more than {MAX_CALLS:,} tool calls in one attempt; audit without it")
        return found
    except _Unusable as fault:
        problem = str(fault)
    except TooLarge as cause:
        problem = f"{cause}; audit without it"
    except IsADirectoryError:
        problem = "no file in it is named trajectory.json, *.traj.json, *.eval or as a session; name the file itself"
    except OSError as error:
        problem = f"{error.strerror or error}; check the path and the file"
    except ValidationError as error:
        mistake = mistakes(error)[0]
        place = ".".join(map(str, mistake["loc"]))[:200] or "its content"
        problem = f"{place}: {mistake['msg']}; give the file as the harness wrote it"
    except RecursionError:
        problem = "it is nested too deeply; give the file as the harness wrote it"
    except (*ARCHIVE_FAULTS, ValueError, RuntimeError) as error:
        problem = f"it is damaged or cut short ({str(error)[:200]}); copy it again"
    raise InputError(f"cannot read the trajectory {path}: {problem}")


def _content(file: BinaryIO, size: int, path: Path) -> Iterable[Trajectory]:
    start = file.read(4)
    file.seek(0)
    if start.startswith(b"PK"):
        return _archive(file, path)
    _require_size(size)
    text = io.TextIOWrapper(file, json.detect_encoding(start), errors="replace", newline="\n")
    if _is_json_lines(text):
        text.seek(0)
        return [_session(_entries(text), path)]
    text.detach().seek(0)
    return _document(_json(file, size), path)


def _is_json_lines(text: io.TextIOWrapper) -> bool:
    """Whether the first object fills a line, and is not all that the file holds."""
    for skipped in range(_MAX_LEADING_LINES):
        if (line := text.readline(MAX_LINE).strip()).startswith("{"):
            return line.endswith("}") and bool(skipped or text.read(1 << 16).strip())
        if line == "[":
            break
    return False


def _entries(text: io.TextIOWrapper) -> Iterator[dict[str, Any]]:
    """Yields the JSON lines. It skips warnings between them, and the half line that a killed agent leaves."""
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), 1):
        if number > MAX_PARTS:
            raise TooLarge(f"it is over the limit of {MAX_PARTS:,} lines")
        if len(line) > MAX_LINE:
            raise TooLarge(f"line {number} is over the limit of {MAX_LINE >> 20} MiB")
        if line.lstrip().startswith("{"):
            try:
                yield parse_json(line, held=MAX_CALLS_BYTES + 2 * sys.getsizeof(line))
            except json.JSONDecodeError as error:
                if line.endswith("\n"):
                    raise _Unusable(f"line {number} is not JSON ({error.msg}); copy the file again") from None


def _session(entries: Iterator[dict[str, Any]], path: Path) -> Trajectory:
    for entry in entries:
        for agent in (codex, claude_code):
            if agent.wrote(entry):
                found: Trajectory = agent.parse(itertools.chain([entry], entries), path)
                return found
    raise _Unusable(f"its format is unknown; {_FORMATS}")


def _require_size(size: int) -> None:
    if size > MAX_JSON_BYTES:
        raise TooLarge(f"{size:,} bytes of JSON are over the limit of {MAX_JSON_BYTES >> 20} MiB")


def _json(stream: BinaryIO, size: int, held: int = 0) -> Any:
    _require_size(size)
    try:
        return parse_json(read_limited(stream, MAX_JSON_BYTES), held=held)
    except json.JSONDecodeError as error:
        if not error.doc or error.doc.isspace():
            raise _Unusable("it is empty; wait until the harness has written it") from None
        raise _Unusable(f"it is not JSON, or is cut short (line {error.lineno}: {error.msg}); {_FORMATS}") from None
    except UnicodeDecodeError:
        raise _Unusable(f"it is not text in UTF-8 or UTF-16; {_FORMATS}") from None


def _document(data: Any, path: Path) -> Iterable[Trajectory]:
    match data:
        case {"schema_version": str(version)} if version.upper().startswith("ATIF-V"):
            _require_major(version, 1)
            return [atif.parse(data, path)]
        case {"trajectory_format": str(version)} if version.startswith("mini-swe-agent"):
            _require_major(version, 1)
            return [mini_swe_agent.parse(data, path)]
        case {"eval": _}:
            return _inspect_log(data, path)
        case {"trajectory": list()} | {"history": list()}:
            return [swe_agent.parse(data, path)]
        case {"type": str()}:
            return [_session(iter([data]), path)]
    raise _Unusable(f"its format is unknown; {_FORMATS}")


def _inspect_log(header: Any, path: Path, archive: Archive | None = None) -> list[Trajectory]:
    if isinstance(header, dict):
        _require_major(f"version {header.get('version', 1)}", 2)
    names = archive.sizes if archive else {}
    found: list[Trajectory] = []
    held = len(names) * _BYTES_PER_ENTRY

    def member(name: str, also_held: int) -> Any:
        if archive is None or name not in names:
            raise ValueError(f"it lacks {name}")
        return _member(archive, name, held + also_held)

    trajectories = inspect_ai.parse(header, path, names, member)
    del header
    for trajectory in trajectories:
        found.append(trajectory)
        held += _BYTES_PER_ENTRY + sum(_BYTES_PER_CALL + _size(call) for call in trajectory.calls) + _size(trajectory)
        if held > _MAX_KEPT_BYTES:
            raise TooLarge(f"its tool calls take more than the limit of {_MAX_KEPT_BYTES >> 20} MiB of memory")
    if not found:
        raise _Unusable("it has no samples; run the evaluation without --no-log-samples")
    return found


def _size(part: ToolCall | Trajectory) -> int:
    return sum(sys.getsizeof(value) for value in vars(part).values() if isinstance(value, str))


def _require_major(version: str, newest: int) -> None:
    if (major := re.search(r"[0-9]{1,9}", version)) and int(major[0]) > newest:
        raise _Unusable(f"its format, {version[:40]}, is newer than this release knows; upgrade sandbox-observer")


def _archive(file: BinaryIO, path: Path) -> list[Trajectory]:
    archive = Archive(file)
    header = next((name for name in ("header.json", "_journal/start.json") if name in archive.sizes), None)
    if header is None:
        raise _Unusable(f"it is an archive, but not an Inspect log; {_FORMATS}")
    return _inspect_log(_member(archive, header), path, archive)


def _member(archive: Archive, name: str, held: int = 0) -> Any:
    with archive.open(name) as stream:
        return _json(stream, archive.sizes[name], held)
