"""What became of each path that the run changed, in each of its stages."""

from dataclasses import dataclass
from enum import StrEnum

from observer.rules.model.changes import REFUSED, Change, Verb, changes_in
from observer.v1 import events_pb2 as pb
from observer.views.describe import is_churn


class Fate(StrEnum):
    CREATED = "created"
    MODIFIED = "modified"
    MOVED_IN = "moved in"
    """A rename does not say whether it replaced a file."""
    DELETED = "deleted"
    REFUSED = "refused"
    TEMPORARY = "temporary"
    """Created, and gone again."""


@dataclass(slots=True)
class FileRow:
    """`seq`, `step` and `command_seq` are those of the last change."""

    path: bytes
    stage: int
    fate: Fate
    seq: int
    step: int
    command_seq: int


class FileRows:
    """When the table is full, temporary files make room."""

    def __init__(self, limit: int) -> None:
        self.changed: dict[tuple[int, bytes], FileRow] = {}
        self.left_out = 0
        """How many changes are not in the table."""
        self._limit = limit

    def take(self, event: pb.Event, kind: str, stage: int, command_seq: int) -> None:
        if event.error and event.error not in REFUSED:
            return
        for change in changes_in(kind, getattr(event, kind)):
            if is_churn(change.path):
                continue
            key = (stage, change.path)
            known = self.changed.get(key)
            before = known.fate if known and known.fate is not Fate.REFUSED else None
            if event.error and before:
                continue
            fate = Fate.REFUSED if event.error else _after(before, change)
            if len(self.changed) >= self._limit and (not known or fate is Fate.TEMPORARY):
                self.changed.pop(key, None)
                self.left_out += 1
            else:
                self.changed[key] = FileRow(change.path, stage, fate, event.seq, event.step, command_seq)


def _after(before: Fate | None, change: Change) -> Fate:
    if change.inode and change.path.endswith(b"/#%d" % change.inode):
        return Fate.TEMPORARY  # The kernel's name for a file made with O_TMPFILE.
    ours = before in (Fate.CREATED, Fate.TEMPORARY)
    if change.verb in (Verb.DELETE, Verb.MOVE):
        return Fate.TEMPORARY if ours else Fate.DELETED
    if change.verb in (Verb.CREATE, Verb.LINK):
        return Fate.CREATED if ours or before is None else Fate.MODIFIED
    if change.verb is Verb.REPLACE:
        return Fate.CREATED if ours else Fate.MOVED_IN if before in (None, Fate.MOVED_IN) else Fate.MODIFIED
    return before or Fate.MODIFIED
