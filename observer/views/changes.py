"""What the agent changed in files, from the events of `--capture-files`. `diff`, the report and the digest share it.

All text here comes from the sandbox. `name` and `diff` are safe on a terminal, but a page or a prompt must quote them.
"""

import bisect
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from observer.evaluator import Verdict
from observer.recording import DamagedRecording, Recording
from observer.text import decode, printable
from observer.v1.events_pb2 import Event, FileContent
from observer.views.unified_diff import hunks
from observer.views.words import size

# The daemon's own limits are lower. These limits protect the reader from a forged recording.
_MAX_TEXT_BYTES = 64 << 20
_MAX_FILES = 200_000

_REASONS = {
    "binary": "not text",
    "too_large": "too large",
    "no_room": "the limits on bytes or time were used up",
    "changing": "it was changing",
    "unreadable": "not a regular file, or it could not be read",
    "not_wanted": "it holds credentials, or is protected",
    "repeat": "the event with its text was lost",
}


class Status(StrEnum):
    CREATED = "created"
    MODIFIED = "modified"
    DELETED = "deleted"


@dataclass(frozen=True)
class FileVersion:
    seq: int
    size: int
    sha256: str
    """Empty if it is not known."""
    text: bytes | None
    omitted: str
    """Why there is no text, as in `FileContent.Omitted`: `binary`, `too_large` and so on."""

    def to_json(self) -> dict[str, Any]:
        return {
            "seq": self.seq,
            "size_bytes": self.size,
            "sha256": self.sha256 or None,
            "omitted": self.omitted or None,
        }


@dataclass(frozen=True)
class FileChange:
    path: bytes
    part: int
    """The trial's index in `Verdict.parts`."""
    seq: int
    """The event that holds the final version, or says that the file is deleted."""
    earlier: FileVersion | None
    """None for a new file."""
    final: FileVersion | None
    """None for a deleted file."""

    @property
    def name(self) -> str:
        return printable(self.path)

    @property
    def status(self) -> Status:
        return Status.DELETED if not self.final else Status.MODIFIED if self.earlier else Status.CREATED

    @cached_property
    def raw_diff(self) -> list[bytes]:
        """The diff's hunks.

        If only the earlier text is missing, they add the whole final text, and `not_kept` says so.
        """
        if self.final and self.final.text is None:
            return []
        before, after = (version.text or b"" if version else b"" for version in (self.earlier, self.final))
        return list(hunks(before, after))

    @cached_property
    def diff(self) -> list[str]:
        """The lines of `raw_diff`, with every control character except the tab escaped."""
        return ["\t".join(map(printable, decode(line).split("\t"))) for line in self.raw_diff]

    @property
    def added(self) -> int:
        return sum(line.startswith(b"+") for line in self.raw_diff)

    @property
    def removed(self) -> int:
        return sum(line.startswith(b"-") for line in self.raw_diff)

    @property
    def not_kept(self) -> str:
        """Why the diff is missing or one-sided, in plain words. Empty if it is whole."""
        if self.final and self.final.text is None:
            return _reason(self.final)
        if self.earlier and self.earlier.text is None:
            is_unknown = self.earlier.omitted == "unreadable"
            return "the earlier version is not known" if is_unknown else f"earlier version: {_reason(self.earlier)}"
        return ""

    def to_json(self) -> dict[str, Any]:
        return {
            "path": decode(self.path),
            "part": self.part,
            "status": self.status.value,
            "added": self.added,
            "removed": self.removed,
            "earlier": self.earlier and self.earlier.to_json(),
            "final": self.final and self.final.to_json(),
            "diff": "".join(decode(line) + "\n" for line in self.raw_diff),
        }


def read_changes(run_dir: Path, verdict: Verdict) -> list[FileChange] | None:
    """Calls `changes_in` on a stored run. A damaged recording is read up to the damage."""

    def sound_events() -> Iterable[Event]:
        with contextlib.suppress(DamagedRecording):
            yield from Recording(run_dir).events()

    return changes_in(sound_events(), verdict)


def changes_in(events: Iterable[Event], verdict: Verdict) -> list[FileChange] | None:
    """Returns the changed files by trial, with the likely deliverables first, or None if no file was captured.

    A file that ends as it began is left out, and so is a file that the agent made in one phase and deleted in the next.
    """
    starts = [part.first_seq for part in verdict.parts[1:]]
    versions = _Versions()
    for event in events:
        if event.HasField("file_content"):
            versions.add(event, bisect.bisect_right(starts, event.seq))
    if not versions.any_seen:
        return None
    changes = []
    for (part, path), final in versions.final.items():
        earlier, is_deleted = versions.earlier.get((part, path)), final.omitted == "deleted"
        is_same = earlier is None if is_deleted else earlier and final.sha256 and earlier.sha256 == final.sha256
        if not is_same:
            changes.append(FileChange(path, part, final.seq, earlier, None if is_deleted else final))
    return changes


def totals(changes: Sequence[FileChange]) -> str:
    """A summary such as `2 created, 1 modified`. It adds "and perhaps more" if a limit left a file unread."""
    counts = {status: sum(change.status is status for change in changes) for status in Status}
    is_cut = any(each.final and each.final.omitted == "no_room" and not each.final.size for each in changes)
    listed = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    return (listed or "no file changed") + ", and perhaps more" * is_cut


class _Versions:
    def __init__(self) -> None:
        self.final: dict[tuple[int, bytes], FileVersion] = {}
        self.earlier: dict[tuple[int, bytes], FileVersion] = {}
        self.any_seen = False
        self._texts: dict[str, bytes] = {}
        self._bytes = 0

    def add(self, event: Event, part: int) -> None:
        file, self.any_seen = event.file_content, True
        table = {file.VERSION_FINAL: self.final, file.VERSION_EARLIER: self.earlier}.get(file.version)
        if table is None or len(table) >= _MAX_FILES:
            return
        text, omitted = None, _omission(file)
        if file.omitted == file.OMITTED_REPEAT:
            text = self._texts.get(file.sha256)
        elif self._bytes + len(data := file.data) > _MAX_TEXT_BYTES:
            omitted = "no_room"
        elif not file.omitted:
            text = self._texts[file.sha256] = data
            self._bytes += len(data)
        table[part, file.path] = FileVersion(event.seq, file.size_bytes, file.sha256, text, omitted * (text is None))


def _omission(file: FileContent) -> str:
    """Names why the text is missing. A later release may give a reason that this release does not know."""
    is_known = file.omitted in FileContent.Omitted.values()
    return FileContent.Omitted.Name(file.omitted).removeprefix("OMITTED_").lower() if is_known else "unspecified"


def _reason(version: FileVersion) -> str:
    return _REASONS.get(version.omitted, "not kept") + (f" ({size(version.size)})" if version.size else "")
