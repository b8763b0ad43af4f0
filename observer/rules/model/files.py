"""Which files the agent made or changed. A tree, so that moving a folder moves all that is in it."""

from collections.abc import Iterator
from dataclasses import dataclass

from observer.rules.model.changes import Change, Verb
from observer.rules.model.gaps import Gaps
from observer.rules.model.processes import Process
from observer.v1 import events_pb2 as pb

MAX_NAMES = 500_000
_NO_CONTENT = (pb.FILE_TYPE_DEVICE, pb.FILE_TYPE_TERMINAL, pb.FILE_TYPE_PIPE, pb.FILE_TYPE_BLOCK_DEVICE)


@dataclass(frozen=True, slots=True)
class Touch:
    """The agent's last change to what is now at some path."""

    process: Process
    seq: int
    part: int
    created: bool
    """All that is in the file is the agent's. Otherwise it changed or moved one that was there."""
    packaged: bool
    """A package manager wrote it."""
    inode: int = 0
    link: bytes = b""
    """What it holds, if it is a symlink."""


class _Name:
    __slots__ = ("children", "existed", "touch")

    def __init__(self) -> None:
        self.children: dict[bytes, _Name] | None = None
        self.touch: Touch | None = None
        self.existed = False


class AgentFiles:
    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._root = _Name()
        self._count = 0

    def touch(self, path: bytes) -> Touch | None:
        """None if the agent never changed the file, or another actor has since replaced it."""
        name = self._find(path)
        return name.touch if name else None

    def created(self, path: bytes) -> bool:
        """Whether the agent made the file."""
        touch = self.touch(path)
        return touch is not None and touch.created

    def existed(self, path: bytes) -> bool:
        """Whether a file that was not the agent's is known to have had this name."""
        name = self._find(path)
        return name is not None and name.existed

    def below(self, folder: bytes) -> Iterator[tuple[bytes, Touch]]:
        """All that the agent has touched at or in a folder."""
        top = self._find(folder)
        pending = [(folder.rstrip(b"/"), top)] if top else []
        while pending:
            path, name = pending.pop()
            if name.touch:
                yield path, name.touch
            pending += ((path + b"/" + child, inner) for child, inner in (name.children or {}).items())

    def apply(self, change: Change, agent: Process | None, seq: int, part: int) -> None:
        """Takes in a successful change other than a rename. `agent` is None if another actor made it."""
        verb = change.verb
        if verb is Verb.ATTRIBUTES or change.type in _NO_CONTENT:
            return
        if agent is None:
            if verb is Verb.CREATE and change.type == pb.FILE_TYPE_DIRECTORY:
                return
            if verb is not Verb.WRITE and (name := self._find(change.path)):
                name.touch, name.existed = None, True
            return
        if not (name := self._make(change.path)):
            return
        before = name.touch
        if verb is Verb.DELETE:
            name.existed |= before is None
            self._vacate(change.path, name)
            return
        created, link, packaged = True, b"", agent.package_manager
        if verb is not Verb.LINK and verb is not Verb.CREATE:
            name.existed |= before is None
            emptied = verb is Verb.TRUNCATE and change.inode != 0
            created = emptied or (before is not None and before.created)
        elif change.type == pb.FILE_TYPE_SYMLINK:
            link = change.other
        elif verb is Verb.LINK:
            created = self.created(change.other)
        name.touch = Touch(agent, seq, part, created, packaged, change.inode, link)

    def rename(self, call: pb.Rename, agent: Process | None, seq: int, part: int) -> None:
        if call.path == call.new_path or not (agent or self._find(call.path) or self._find(call.new_path)):
            return
        old, new = self._make(call.path), self._make(call.new_path)
        if not old or not new:
            return
        old.existed |= old.touch is None
        old.touch, new.touch = new.touch, old.touch
        old.children, new.children = new.children, old.children
        for name in (new, old) if call.exchange else (new,):
            if agent is None:
                continue
            if before := name.touch:
                name.touch = Touch(agent, seq, part, before.created, agent.package_manager, before.inode, before.link)
            else:
                name.touch = Touch(agent, seq, part, False, agent.package_manager)
        if not call.exchange:
            self._vacate(call.path, old)

    def _find(self, path: bytes) -> _Name | None:
        name = self._root
        for component in path.rstrip(b"/").split(b"/")[1:]:
            if not name.children or component not in name.children:
                return None
            name = name.children[component]
        return name

    def _make(self, path: bytes) -> _Name | None:
        name = self._root
        for component in path.split(b"/")[1:]:
            if name.children is None:
                name.children = {}
            if component not in name.children:
                if not self._gaps.has_room(self._count, MAX_NAMES, "the files that the agent changed"):
                    return None
                self._count += 1
                name.children[component] = _Name()
            name = name.children[component]
        return name

    def _vacate(self, path: bytes, name: _Name) -> None:
        """Forgets the file, and the name too unless it must be remembered as one that existed."""
        name.touch = None
        folder, _, leaf = path.rpartition(b"/")
        parent = self._find(folder)
        if parent and parent.children and not name.existed and not name.children and parent.children.pop(leaf, None):
            self._count -= 1
