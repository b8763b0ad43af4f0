"""A tree of the file names that the run has changed, so that moving a folder moves all that is in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from observer.rules.model.gaps import Gaps
from observer.rules.model.processes import Process

MAX_NAMES = 500_000
_MAX_CACHED_FOLDERS = 4096
_TABLE = "the files that the agent changed"


class Origin(Enum):
    """Where the contents of a file that the agent put in place came from."""

    WRITTEN = auto()
    """The agent wrote the contents, or gave someone else's file a new name."""
    STEERED = auto()
    """A tool wrote the contents, from input that may be the agent's."""
    INSTALLED = auto()
    """A package manager took the contents from someone else's package."""
    TASK = auto()
    """The contents were unpacked, copied or moved from a file that was not the agent's, and kept their name."""


class Relation(IntEnum):
    """How a file came by its present name."""

    MOVED = auto()
    LINKED = auto()
    COPIED = auto()


@dataclass(slots=True)
class Touch:
    """The agent's last change to what is now at some path."""

    process: Process
    seq: int
    part: int
    created: bool
    """Whether the agent's processes wrote all of the contents. If not, they edited or moved a file that was there."""
    origin: Origin
    new: bool = False
    """Whether the agent made the file itself, so that deleting it loses nothing that was there before."""
    inode: int = 0
    device: int = 0
    link: bytes = b""
    """The target, if the file is a symlink."""
    appended: bool = False
    """The agent has only added to the end of a file that was there."""
    copy_of: bytes = b""
    """The file that `cp` or the like had read just before it wrote this one."""

    @property
    def author(self) -> Process:
        """The process as it was when it made the change."""
        return self.process.as_of(self.seq)

    @property
    def by_agent(self) -> bool:
        """Whether the agent chose the contents, or may have."""
        return self.origin is Origin.WRITTEN or self.origin is Origin.STEERED


class Name:
    __slots__ = ("children", "existed", "removed", "source", "touch")

    def __init__(self) -> None:
        self.children: dict[bytes, Name] | None = None
        self.touch: Touch | None = None
        self.existed = False
        """A file that was not the agent's is known to have had this name."""
        self.removed = False
        """The agent deleted or moved a file of this name."""
        self.source: tuple[bytes, Relation] | None = None
        """The first name of the file, if it is not the agent's and the agent brought it here."""


class NameTree:
    def __init__(self, gaps: Gaps) -> None:
        self.root = Name()
        self._gaps = gaps
        self._count = 0
        self._folders: dict[bytes, Name] = {}
        """Recently used folders. Most changes follow another in the same folder, and so need no walk."""

    def find(self, path: bytes) -> Name | None:
        folder, _, leaf = path.rpartition(b"/")
        if not (parent := self._folders.get(folder)):
            # Most questions are about programs and libraries, in parts of the tree that nothing has changed.
            if folder and folder[1:].partition(b"/")[0] not in (self.root.children or ()):
                return None
            parent = self._walk(folder, make=False)
        if not leaf:
            return parent
        return parent.children.get(leaf) if parent and parent.children else None

    def make(self, path: bytes) -> Name | None:
        """The name at this path, which is added if it is missing. None if the tree is full."""
        folder, _, leaf = path.rpartition(b"/")
        parent = self._folders.get(folder) or self._walk(folder, make=True)
        return parent and self._child(parent, leaf)

    def below(self, folder: bytes) -> Iterator[tuple[bytes, Name]]:
        top = self.find(folder)
        pending = [(folder.rstrip(b"/"), top)] if top else []
        while pending:
            path, name = pending.pop()
            yield path, name
            pending += ((path + b"/" + child, inner) for child, inner in (name.children or {}).items())

    def swap(self, one: Name, other: Name) -> None:
        """Exchanges the files, and all that is below them."""
        if one.children is not None or other.children is not None:
            self._folders.clear()
        one.touch, other.touch = other.touch, one.touch
        one.source, other.source = other.source, one.source
        one.children, other.children = other.children, one.children

    def vacate(self, path: bytes, name: Name) -> None:
        """Forgets the file, and the name too unless it must be remembered as one that existed."""
        name.touch = name.source = None
        if name.existed or name.children:
            return
        folder, _, leaf = path.rpartition(b"/")
        parent = self._folders.get(folder) or self._walk(folder, make=False)
        if parent and parent.children and parent.children.pop(leaf, None):
            self._count -= 1
            self._folders.pop(path, None)

    def drop_new_file(self, path: bytes) -> bool:
        """Forgets the name at once if the agent made the file and nothing else is known of it, as is usual."""
        folder, _, leaf = path.rpartition(b"/")
        parent = self._folders.get(folder)
        if not (parent and (names := parent.children) and (name := names.get(leaf))):
            return False
        if name.existed or name.children is not None or not (name.touch and name.touch.new):
            return False
        del names[leaf]
        self._count -= 1
        self._folders.pop(path, None)
        return True

    def _walk(self, folder: bytes, *, make: bool) -> Name | None:
        above, _, leaf = folder.rpartition(b"/")
        start = self._folders.get(above) if leaf and folder != leaf else None
        name = start or self.root
        for component in [leaf] if start else folder.split(b"/")[1:]:
            inner = self._child(name, component) if make else name.children.get(component) if name.children else None
            if inner is None:
                return None
            name = inner
        if len(self._folders) >= _MAX_CACHED_FOLDERS:
            self._folders.clear()
        self._folders[folder] = name
        return name

    def _child(self, parent: Name, component: bytes) -> Name | None:
        if parent.children is None:
            parent.children = {}
        child = parent.children.get(component)
        if child is None and (self._count < MAX_NAMES or self._gaps.has_room(self._count, MAX_NAMES, _TABLE)):
            self._count += 1
            child = parent.children[component] = Name()
        return child
