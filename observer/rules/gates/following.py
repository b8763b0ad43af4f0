"""Follows files to the other names that the agent gives them."""

from observer.policy.paths import is_below
from observer.rules import Change, Rule, Verb
from observer.v1 import events_pb2 as pb


class FollowingRule(Rule):
    """A rule to which a file stays what it was after a move, a parent's move or a hard link."""

    def start(self) -> None:
        self.moved: dict[bytes, bytes] = {}
        """First names, by present name."""
        self.linked: dict[bytes, bytes] = {}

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
        first = self.first_name(event.link.path)
        if not event.error and self._is_followed(event, first, event.link.new_path) and self.has_room(self.linked):
            self.linked[event.link.new_path] = first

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
            carried = {
                new + path[len(old) :]: table.pop(path)
                for old, new in moves
                for path in [path for path in table if path.startswith(old) and is_below(path, old)]
            }
            table.pop(call.new_path, None)
            table.update(carried)
        for new, first in firsts.items():
            if first == new:
                self.moved.pop(new, None)
            elif new not in self.linked and self._is_followed(event, first, new) and self.has_room(self.moved):
                self.moved[new] = first

    def _is_followed(self, event: pb.Event, first: bytes, new: bytes) -> bool:
        return self.follows(first) and self.run.agent(event) is not None and not self.run.files.created(new)
