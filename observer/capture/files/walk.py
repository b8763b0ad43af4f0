"""Where the resolution of one name has got to."""

from typing import NamedTuple

from observer.capture.files.tree import PLAIN, Node, Tree, is_private, names_of, path_of
from observer.capture.files.views import MountView, Spot
from observer.capture.records import NO_MOUNT
from observer.v1.events_pb2 import PATH_SOURCE_ANONYMOUS, PATH_SOURCE_JOINED, PATH_SOURCE_RESOLVED, PathSource

MAGIC_LINKS = frozenset({b"cwd", b"exe", b"fd", b"map_files", b"ns"})


class Resolved(NamedTuple):
    path: bytes
    source: PathSource
    passed: tuple[Node, ...] = ()  # what was taken for folders on the way


class Walk:
    """A walk through the sandbox's own mounts, which paths already take into account."""

    def __init__(self, tree: Tree, base: bytes, *, absolute: bool) -> None:
        self.names = names_of(base)
        self.nodes = tree.folders(self.names)  # one more than names: the root is first
        self.passed: list[Node] = []  # what was taken for folders on the way
        self.touched = self.nodes[1:]  # all on which the outcome depends, links included
        self.is_lost = False
        self.descriptor = b""  # the number of the caller's own descriptor, if links have led to one
        self._floor = len(self.names) if absolute else 0  # after a chroot, an absolute path starts at the new root

    def to_root(self) -> None:
        self._back_to(self._floor)

    def up(self) -> None:
        self._back_to(max(self._floor, len(self.names) - 1))

    def down(self, name: bytes, node: Node) -> None:
        self.names.append(name)
        self.nodes.append(node)

    def cross(self, name: bytes) -> bool:
        """If something is mounted on `name`, goes there and returns True."""
        return False

    def mount_points(self) -> set[bytes]:
        """The names in the present folder on which something is mounted."""
        return set()

    def result(self, top: bytes) -> Resolved:
        """Where the walk stands. `top` is the path to give for the root."""
        path = path_of(self.names) or top
        if is_private(path):
            return Resolved(path, PATH_SOURCE_ANONYMOUS)
        for node in self.passed:
            if node.state is not PLAIN:
                return Resolved(path, PATH_SOURCE_JOINED, tuple(self.passed))
        return Resolved(path, PATH_SOURCE_RESOLVED, tuple(self.passed))

    def _back_to(self, depth: int) -> None:
        del self.names[depth:], self.nodes[depth + 1 :]


class ViewWalk(Walk):
    """A walk through the mounts of a process that has its own. It jumps through the sandbox's tree as they lead it."""

    def __init__(self, tree: Tree, view: MountView, start: Spot) -> None:
        super().__init__(tree, b"", absolute=False)
        self._tree = tree
        self._view = view
        self._jump(start)
        self.is_lost |= not view.has(start.mount)

    def to_root(self) -> None:
        self._jump(self._view.root or Spot(NO_MOUNT, None))

    def up(self) -> None:
        self._jump(spot := self._view.leave(self._here()))
        if spot != self._view.root:
            super().up()
        self._jump(self._view.enter(self._here()))

    def cross(self, name: bytes) -> bool:
        point = Spot(self._mount, path_of([*self.names, name]))
        if point in self._view.mounted_at:
            self._jump(self._view.enter(point))
        return point in self._view.mounted_at

    def mount_points(self) -> set[bytes]:
        points = (point.path.rpartition(b"/") for point in self._view.mounted_at if point.path)
        here = path_of(self.names)
        return {name for folder, _, name in points if folder == here}

    def _here(self) -> Spot:
        return Spot(self._mount, path_of(self.names))

    def _jump(self, spot: Spot) -> None:
        self._mount = spot.mount
        self.is_lost |= spot.path is None
        self.names = names_of(spot.path or b"")
        self.nodes = self._tree.folders(self.names)
        self.touched += self.nodes[1:]
