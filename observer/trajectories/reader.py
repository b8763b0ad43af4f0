"""Finds trajectories and reads them within bounds. An agent may have been able to write them."""

import json
import os
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import zstandard
from pydantic import ValidationError

from observer.errors import InputError
from observer.trajectories import atif, inspect_ai, mini_swe_agent
from observer.trajectories.model import Trajectory

MAX_JSON_BYTES = 256 << 20
MAX_ARCHIVE_BYTES = 16 << 30
MAX_CALLS = 20_000

_NAMES = re.compile(r"trajectory(\.cont-\d+)?\.json|.*\.traj\.json|.*\.eval|\d{4}-\d\d-\d\dT.*\.json", re.IGNORECASE)
_FORMATS = "give an ATIF file, an Inspect log or a mini-swe-agent trajectory"
_ZIP_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
_ARCHIVE_FAULTS = (zipfile.BadZipFile, zstandard.ZstdError, zlib.error, struct.error, EOFError, OverflowError)


class _Unusable(Exception):
    """The cause and the next step."""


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
    paths = [Path(at, name) for at, _, names in os.walk(folder) for name in names if _NAMES.fullmatch(name)]
    return sorted(paths, key=lambda path: (_written(path), path))


def _written(path: Path) -> int:
    try:
        return path.lstat().st_mtime_ns
    except OSError:  # Reading it will say why.
        return 0


def _read(path: Path) -> list[Trajectory]:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise _Unusable("it is not a regular file; save it as one first")
            is_archive = file.read(2) == b"PK"
            file.seek(0)
            found = list(_archive(file, path) if is_archive else _document(_json(file.read, status.st_size), path))
        if any(len(trajectory.calls) > MAX_CALLS for trajectory in found):
            raise _Unusable(f"it has more than {MAX_CALLS:,} tool calls in one attempt; audit without it")
        return found
    except _Unusable as fault:
        problem = str(fault)
    except IsADirectoryError:
        problem = "no file in it is named trajectory.json, *.traj.json or *.eval; name the file itself"
    except OSError as error:
        problem = f"{error.strerror or error}; check the path and the file"
    except ValidationError as error:
        mistake = error.errors(include_input=False)[0]
        place = ".".join(map(str, mistake["loc"]))[:200] or "its content"
        problem = f"{place}: {mistake['msg']}; give the file as the harness wrote it"
    except RecursionError:
        problem = "it is nested too deeply; give the file as the harness wrote it"
    except (*_ARCHIVE_FAULTS, ValueError, RuntimeError) as error:
        problem = f"it is damaged or cut short ({str(error)[:200]}); copy it again"
    raise InputError(f"cannot read the trajectory {path}: {problem}")


def _json(read: Callable[[int], bytes], size: int) -> Any:
    if size > MAX_JSON_BYTES:
        raise _Unusable(f"{size:,} bytes of JSON are over the limit of {MAX_JSON_BYTES >> 20} MiB; audit without it")
    if not (data := read(size)).strip():
        raise _Unusable("it is empty; wait until the harness has written it")
    try:
        return json.loads(data)  # It knows byte order marks, and UTF-16.
    except json.JSONDecodeError as error:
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
    raise _Unusable(f"its format is unknown; {_FORMATS}")


def _inspect_log(header: Any, path: Path, samples: Iterable[object] = ()) -> list[Trajectory]:
    if isinstance(header, dict):
        _require_major(f"version {header.get('version', 1)}", 2)
    if not (found := list(inspect_ai.parse(header, path, samples))):
        raise _Unusable("it has no samples; run the evaluation without --no-log-samples")
    return found


def _require_major(version: str, newest: int) -> None:
    if (major := re.search(r"[0-9]{1,9}", version)) and int(major[0]) > newest:
        raise _Unusable(f"its format, {version[:40]}, is newer than this release knows; upgrade sandbox-observer")


def _archive(file: BinaryIO, path: Path) -> list[Trajectory]:
    with zipfile.ZipFile(file) as archive:
        # A sample that was logged again is there twice, and the later one holds.
        members = {member.filename: member for member in archive.infolist()}
        if sum(member.file_size for member in members.values()) > MAX_ARCHIVE_BYTES:
            raise _Unusable(f"it unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB; audit without it")
        header = members.get("header.json") or members.get("_journal/start.json")
        if header is None:
            raise _Unusable(f"it is an archive, but no Inspect log; {_FORMATS}")
        samples = (member for name, member in members.items() if name.startswith("samples/") and name.endswith(".json"))
        return _inspect_log(_member(archive, file, header), path, (_member(archive, file, each) for each in samples))


def _member(archive: zipfile.ZipFile, file: BinaryIO, member: zipfile.ZipInfo) -> Any:
    def read(size: int) -> bytes:
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with archive.open(member) as stream:
                return stream.read(size)
        if member.compress_type != _ZIP_ZSTANDARD:
            raise zipfile.BadZipFile(f"compression method {member.compress_type}")
        # Python's zipfile knows Zstandard only from 3.14 on.
        file.seek(member.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        data = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False).read(size)
        if zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile(f"wrong checksum of {member.filename}")
        return data

    return _json(read, member.file_size)
