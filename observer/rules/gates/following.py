"""Follows files to the other names that the agent gives them."""

from observer.policy.paths import is_below
from observer.rules import EVERYTHING, NOTHING, Change, Filter, Rule, Verb
from observer.rules.model.changes import UNPLACED
from observer.v1 import events_pb2 as pb

MAX_FOLLOWED = 200_000


class FollowingRule(Rule):
    """A rule to which a file stays what it was after a move, a parent's move or a hard link."""

    def start(self) -> None:
        self.moved: dict[bytes, bytes] = {}
        """First names, by present name."""
        self.linked: dict[bytes, bytes] = {}
        self._folders: set[bytes] = set()

    def wants(self) -> dict[str, Filter]:
        return {"unlink": EVERYTHING if self.moved or self.linked else NOTHING}

    def follows(self, path: bytes) -> bool:
        """Whether the file with this first name, or one below it, can matter to the rule."""
        raise NotImplementedError

    def first_name(self, path: bytes, *, links: bool = True) -> bytes:
        if links and path in self.linked:
            return self.linked[path]
        head = path if self.moved else b""
        while head:
            if head in self.moved:
                return self.moved[head] + path[len(head) :]
            head = head.rpartition(b"/")[0]
        return path

    def name_before(self, change: Change) -> bytes:
        """The first name of what a change alters. To remove a hard link leaves the file as it was."""
        return self.first_name(change.path, links=change.verb in (Verb.WRITE, Verb.TRUNCATE, Verb.ATTRIBUTES))

    def on_link(self, event: pb.Event) -> None:
        first, new = self.first_name(event.link.path), event.link.new_path
        if event.error:
            return
        if self._is_followed(event, first, new):
            self._enter(self.linked, new, first)
        if event.link.path_source in UNPLACED and self.run.agent(event):
            self.cannot_see(event, "the agent made a hard link to a file whose place is unknown")

    def on_unlink(self, event: pb.Event) -> None:
        if not event.error:
            self.moved.pop(event.unlink.path, None)
            self.linked.pop(event.unlink.path, None)

    def on_rename(self, event: pb.Event) -> None:
        call = event.rename
        if event.error or call.path == call.new_path:
            return
        moves = [(call.path, call.new_path), (call.new_path, call.path)][: 1 + call.exchange]
        firsts = {new: self.first_name(old, links=False) for old, new in moves}
        for table in (self.moved, self.linked):
            carried = {new + path[len(old) :]: table.pop(path) for old, new in moves for path in self._at(table, old)}
            table.pop(call.new_path, None)
            for path, first in carried.items():
                self._enter(table, path, first)
        for new, first in firsts.items():
            if first == new:
                self.moved.pop(new, None)
            elif new not in self.linked and self._is_followed(event, first, new):
                self._enter(self.moved, new, first)

    def _is_followed(self, event: pb.Event, first: bytes, new: bytes) -> bool:
        return self.follows(first) and self.run.agent(event) is not None and not self.run.files.created(new)

    def _at(self, table: dict[bytes, bytes], path: bytes) -> list[bytes]:
        """The names that move with `path`. Only a folder that has held one is worth a search."""
        if path in self._folders:
            return [name for name in table if is_below(name, path)]
        return [path] if path in table else []

    def _enter(self, table: dict[bytes, bytes], path: bytes, first: bytes) -> None:
        if self.has_room(table, MAX_FOLLOWED) and self.has_room(self._folders, MAX_FOLLOWED):
            was_empty = not table
            table[path] = first
            if was_empty:
                self.refilter()
            while (path := path.rpartition(b"/")[0]) and path not in self._folders:
                self._folders.add(path)
