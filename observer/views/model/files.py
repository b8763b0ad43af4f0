"""What became of each path that the run changed, in each of its stages."""

from collections import defaultdict
from dataclasses import dataclass, replace
from enum import StrEnum

from observer.linux import errno
from observer.rules.model.changes import REFUSED, Change, Verb, changes_in
from observer.v1 import events_pb2 as pb
from observer.views.describe import is_cache, is_sink

# This bounds the work of renaming a large folder again and again. It is a multiple of the table's size.
_MOVES_PER_ROW = 25


class Fate(StrEnum):
    CREATED = "created"
    MODIFIED = "modified"
    WRITTEN = "created or replaced"
    """A rename put a new file here, and nothing shows whether the name was in use."""
    ATTRIBUTES = "permissions changed"
    MOVED_IN = "moved in"
    MOVED_AWAY = "moved away"
    RESTORED = "moved and put back"
    DELETED = "deleted"
    REFUSED = "refused"
    TEMPORARY = "temporary"
    """Created, and gone again."""


_GONE = (Fate.MOVED_AWAY, Fate.DELETED, Fate.TEMPORARY)
_OF_NEW_CONTENT = {True: Fate.MODIFIED, False: Fate.CREATED, None: Fate.WRITTEN}


@dataclass(slots=True)
class FileRow:
    """What became of one path in one stage. `seq`, `step` and `command_seq` belong to the last change."""

    path: bytes
    stage: int
    fate: Fate
    seq: int
    step: int
    command_seq: int
    existed: bool | None = None
    """Whether the name was in use when the stage began. None if no event shows it."""
    is_new: bool = False
    """The file or folder that has this name now was made in this stage."""
    other: bytes = b""
    """The name from which an older file was moved here, or to which it was moved away."""

    @property
    def is_lasting_work(self) -> bool:
        return self.fate not in (Fate.TEMPORARY, Fate.RESTORED) and not is_cache(self.path)


class FileRows:
    """The table of changed paths. When it is full, temporary files are dropped. Caches may fill only half of it."""

    def __init__(self, limit: int) -> None:
        self.changed: dict[tuple[int, bytes], FileRow] = {}
        self.left_out = 0
        """How many changes are not in the table."""
        self._limit = limit
        self._moves_left = _MOVES_PER_ROW * limit
        self._stage = 0
        self._children: defaultdict[bytes, set[bytes]] = defaultdict(set)
        """For each folder, its entries that have a row in this stage, or that contain a path with a row."""
        self._exists: dict[bytes, bool] = {}
        """Whether each recently seen path exists. This tells whether a rename replaced a file, as `sed -i` does."""

    def note_lookup(self, path: bytes, error: int) -> None:
        if not error or error == errno.ENOENT:
            if len(self._exists) >= self._limit:
                self._exists.clear()
            self._exists[path] = not error

    def take(self, event: pb.Event, kind: str, stage: int, command_seq: int) -> None:
        if event.error and event.error not in REFUSED:
            return
        if stage != self._stage:
            self._stage = stage
            self._children.clear()
        changes = [change for change in changes_in(kind, getattr(event, kind)) if not is_sink(change.path)]
        rows = [FileRow(change.path, stage, Fate.REFUSED, event.seq, event.step, command_seq) for change in changes]
        if event.error:
            for row in rows:
                if not self._row(row.path):
                    self._put(row)
        elif kind == "rename" and len(rows) == 2:
            if rows[0].path != rows[1].path:
                self._rename(*rows, is_exchange=event.rename.exchange)
        else:
            for row, change in zip(rows, changes, strict=True):
                self._change(row, change)

    def _change(self, row: FileRow, change: Change) -> None:
        before = self._row(row.path)
        is_made = change.verb in (Verb.CREATE, Verb.LINK)
        row.existed = before.existed if before else not is_made
        row.is_new = is_made or bool(before and before.is_new)
        if change.inode and change.path.endswith(b"/#%d" % change.inode):
            row.fate = Fate.TEMPORARY  # The kernel's name for a file made with O_TMPFILE.
        elif before and before.fate is Fate.TEMPORARY and change.verb is Verb.WRITE:
            return  # A file can be written after it has lost its name.
        elif change.verb in (Verb.DELETE, Verb.MOVE):
            row.fate = Fate.TEMPORARY if row.existed is False else Fate.DELETED
            self._redirect(before, b"")
        elif row.is_new:
            row.fate = _OF_NEW_CONTENT[row.existed]
        elif change.verb is Verb.ATTRIBUTES:
            row.fate, row.other = (before.fate, before.other) if before else (Fate.ATTRIBUTES, b"")
        else:
            row.fate, row.other = Fate.MODIFIED, before.other if before else b""
        self._put(row)

    def _rename(self, source: FileRow, target: FileRow, *, is_exchange: bool) -> None:
        moving, replaced = self._row(source.path), self._row(target.path)
        source.existed = moving.existed if moving else True
        target.existed = replaced.existed if replaced else is_exchange or self._was_in_use(target.path)
        carried = [(source.path, target, self._take_below(source.path))]
        if is_exchange:
            carried.append((target.path, source, self._take_below(target.path)))
            self._arrive(source, target.path, replaced)
        else:
            self._redirect(replaced, b"")
            if source.existed is False:
                source.fate = Fate.TEMPORARY
            elif moving and moving.is_new:
                source.fate = Fate.DELETED
            else:
                source.fate, source.other = Fate.MOVED_AWAY, target.path
        self._arrive(target, source.path, moving)
        if carried[0][2] and target.fate is Fate.WRITTEN:  # A renamed folder can only replace an empty folder.
            target.fate, target.existed = Fate.CREATED, False
        self._put(source)
        self._put(target)
        for old, folder, rows in carried:
            for row in rows:
                self._carry(row, folder.path + row.path[len(old) :])

    def _arrive(self, row: FileRow, source: bytes, moving: FileRow | None) -> None:
        """Sets the fate of `row`, to whose path the file at `source` was renamed. `moving` is that file's row."""
        if moving and moving.is_new:
            row.fate, row.is_new = _OF_NEW_CONTENT[row.existed], True
            return
        origin = (moving and moving.other) or source
        is_edited = moving and moving.fate in (Fate.MODIFIED, Fate.ATTRIBUTES)
        row.fate = moving.fate if moving and is_edited else Fate.RESTORED if origin == row.path else Fate.MOVED_IN
        row.other = b"" if origin == row.path else origin
        self._redirect(moving, row.path)

    def _redirect(self, moved: FileRow | None, place: bytes) -> None:
        """Updates the row of a moved file's first name when the file moves on to `place`.

        An empty `place` means deleted.
        """
        if moved and moved.fate not in _GONE and (first := self._row(moved.other)) and first.fate is Fate.MOVED_AWAY:
            first.fate, first.other = Fate.MOVED_AWAY if place else Fate.DELETED, place

    def _take_below(self, folder: bytes) -> list[FileRow]:
        """Removes and returns the rows of a folder's present contents. Rows of files that are gone keep their names."""
        rows, pending = [], list(self._children.pop(folder, ()))
        while pending:
            pending += self._children.pop(path := pending.pop(), ())
            if (row := self._row(path)) and row.fate not in _GONE:
                rows.append(self.changed.pop((self._stage, path)))
        return sorted(rows, key=lambda row: row.seq)

    def _carry(self, row: FileRow, path: bytes) -> None:
        self._moves_left -= 1
        if self._moves_left < 0:
            self.left_out += 1
            return
        self._redirect(row, path)
        carried = replace(row, path=path)
        if row.is_new and (replaced := self._row(path)):
            carried.existed, carried.fate = replaced.existed, _OF_NEW_CONTENT[replaced.existed]
        self._put(carried)

    def _was_in_use(self, path: bytes) -> bool | None:
        folder = self._row(path.rpartition(b"/")[0])
        return False if folder and folder.is_new else self._exists.get(path)

    def _row(self, path: bytes) -> FileRow | None:
        """Returns the path's row in this stage, unless that row only records a refused change."""
        row = self.changed.get((self._stage, path))
        return row if row and row.fate is not Fate.REFUSED else None

    def _put(self, row: FileRow) -> None:
        if row.fate is not Fate.REFUSED:
            self.note_lookup(row.path, errno.ENOENT if row.fate in _GONE else 0)
        key, count = (row.stage, row.path), len(self.changed)
        is_full = count >= self._limit or (2 * count >= self._limit and is_cache(row.path))
        if is_full and (key not in self.changed or row.fate is Fate.TEMPORARY):
            self.changed.pop(key, None)
            self._children.get(row.path.rpartition(b"/")[0], set()).discard(row.path)
            self.left_out += 1
            return
        self.changed[key] = row
        path = row.path
        while path and path not in self._children[folder := path.rpartition(b"/")[0]]:
            self._children[folder].add(path)
            path = folder
