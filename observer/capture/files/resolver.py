"""Resolves symlinks in the paths of calls that leave no descriptor, as they stood at the time of the call.

The sandbox runs ahead of us, so its tree may have changed since. Its own changes are therefore replayed in order
into a model of the tree, and the real tree is asked only about names that the model lacks.
"""

import stat
import time
from typing import NamedTuple

from observer.capture.files.root import Root
from observer.capture.files.tree import Node, NodeState, Tree, is_private, path_of
from observer.capture.files.views import MountView, MountViews, Spot
from observer.capture.files.walk import ViewWalk, Walk
from observer.v1.events_pb2 import (
    PATH_SOURCE_ANONYMOUS,
    PATH_SOURCE_JOINED,
    PATH_SOURCE_RESOLVED,
    PATH_SOURCE_UNKNOWN,
    PathSource,
)

MAX_NODES = 100_000
_MAX_LINKS = 40  # as in the kernel
_CTIME_SLACK_NS = 20_000_000  # file times come from a coarse clock
_MAGIC_LINKS = frozenset({b"cwd", b"exe", b"fd", b"map_files", b"ns"})
_SPECIAL_NAMES = _MAGIC_LINKS | {b"", b".", b"..", b"root"}
_MAGIC_FOLDERS = frozenset({b"fd", b"map_files", b"ns"})  # only their entries are links
_OWN_FOLDERS = (b"self", b"thread-self")
# Where the probes assume that these lead.
_DESCRIPTOR_LINKS = {
    b"/dev/fd": b"/proc/self/fd",
    b"/dev/stdin": b"/proc/self/fd/0",
    b"/dev/stdout": b"/proc/self/fd/1",
    b"/dev/stderr": b"/proc/self/fd/2",
}


class Resolved(NamedTuple):
    path: bytes
    source: PathSource
    passed: tuple[Node, ...] = ()  # what was taken for folders on the way


class Resolver:
    def __init__(self, root: Root) -> None:
        self.misled = False
        """It has turned out that some change went through a link that was not followed. The reader resets this."""
        self.overflowed = False
        """Links were forgotten, for want of room. The reader resets this."""
        self.trusts_dev = True
        """/dev/fd and /dev/stdout still lead where the probes assume."""
        self.views = MountViews()
        self._root = root
        self._step = 0
        self._tree = Tree()
        self._folders: dict[tuple[bytes, bytes, bool], tuple[Resolved, Node] | None] = {}
        self._plain: dict[bytes, dict[bytes, Node]] = {}  # the entries of folders that are their own real path

    def step_started(self) -> None:
        self._step += 1
        self._forget_folders()

    def is_plain(self, path: bytes) -> bool:
        """Whether a path at which a call found nothing is already known to be its own real path."""
        folder, _, name = path.rpartition(b"/")
        entries = self._plain.get(folder)
        return entries is not None and name not in entries and name not in _SPECIAL_NAMES

    def resolve(self, base: bytes, given: bytes, at: int, *, follow: bool, absent: bool = False) -> Resolved:
        """`given` is the caller's string, `base` the kernel's path of its start, and `at` a time on the boot clock.

        With `absent`, the call found nothing at the end of the path, so no look is spent on it.
        """
        if self._tree.size > MAX_NODES or len(self._folders) > MAX_NODES:
            self._prune()
        folder, _, name = given.rstrip(b"/").rpartition(b"/")
        key = (base, folder, given[:1] == b"/")
        if key not in self._folders:
            self._folders[key] = self._resolve_folder(*key, at)
        if (known := self._folders[key]) and name not in _SPECIAL_NAMES:
            (path, source, passed), node = known
            child = node.children.get(name)
            if not follow or (child.state is NodeState.PLAIN if child else absent):
                return Resolved(path + b"/" + name, source, passed)
        return self._resolve(Walk(self._tree, base, absolute=key[2]), base, given, at, follow=follow)

    def resolve_in(self, view: MountView, start: Spot, given: bytes, at: int, *, follow: bool) -> Resolved:
        """The same for a process that has mounts of its own."""
        if self._tree.size > MAX_NODES:
            self._prune()
        return self._resolve(ViewWalk(self._tree, view, start), start.path or b"", given, at, follow=follow)

    def leads_to_descriptor(self, given: bytes, view: MountView | None, at: int) -> bool:
        """Whether a name that starts like /dev/stdout or /proc/self/fd/3 really leads where the probes assumed."""
        in_dev = given.startswith(b"/dev/")
        if view is None:
            return self.trusts_dev or not in_dev
        if view.root is None or view.covers_own_folder_in_proc:
            return False
        if self.resolve_in(view, view.root, b"/proc", at, follow=False).path != b"/proc":
            return False
        if not in_dev:
            return True
        link = b"/".join(given.split(b"/")[:3])
        path = self.resolve_in(view, view.root, link, at, follow=False).path
        node = self._tree.get(path) if is_private(path) else None
        return node.target == _DESCRIPTOR_LINKS.get(link) if node else path == link and self.trusts_dev

    def _resolve(self, walk: Walk, base: bytes, given: bytes, at: int, *, follow: bool) -> Resolved:
        if self._walk(walk, given, at, follow=follow):
            return _result(walk, b"/")
        return Resolved(base + b"/" + given.lstrip(b"/"), PATH_SOURCE_UNKNOWN)

    def _resolve_folder(self, base: bytes, folder: bytes, absolute: bool, at: int) -> tuple[Resolved, Node] | None:
        walk = Walk(self._tree, base, absolute=absolute)
        if not self._walk(walk, folder + b"/.", at, follow=True):
            return None
        resolved = _result(walk, b"")
        self._plain[resolved.path] = walk.nodes[-1].children
        return resolved, walk.nodes[-1]

    def _walk(self, walk: Walk, given: bytes, at: int, *, follow: bool) -> bool:
        """Takes `walk` along `given`, and tells whether it is known where that ends."""
        pending = given.rstrip(b"/").split(b"/")[::-1]
        links = 0
        while pending and not walk.is_lost:
            name, names = pending.pop(), walk.names
            follows = bool(pending) or follow
            # The links in /proc mean something else to us than to the sandbox.
            in_proc = len(names) > 1 and names[0] == b"proc"
            if in_proc and (name == b".." or (follows and name in _MAGIC_LINKS)):
                if pending or name not in _MAGIC_FOLDERS:
                    return False
                walk.down(name, Node(NodeState.PLAIN))
            elif in_proc and follows and name == b"root":
                if names[-1] not in _OWN_FOLDERS:  # another process can have another root, or other mounts
                    return False
                walk.to_root()
            elif name == b"..":
                walk.up()
            elif name not in (b"", b".") and not walk.cross(name):
                node = self._child(walk, name, at) if follows and names[:1] != [b"proc"] else Node(NodeState.PLAIN)
                node.walked |= bool(pending)
                if node.state is not NodeState.LINK:
                    if pending:
                        walk.passed.append(node)
                    walk.down(name, node)
                    continue
                if (links := links + 1) > _MAX_LINKS:
                    return False
                if node.target.startswith(b"/"):
                    walk.to_root()
                pending += node.target.rstrip(b"/").split(b"/")[::-1]
        return not walk.is_lost

    def _child(self, walk: Walk, name: bytes, at: int) -> Node:
        parent = walk.nodes[-1]
        node = parent.children.get(name)
        if node and (
            node.state in (NodeState.PLAIN, NodeState.LINK)
            or (node.state is NodeState.MISSED and node.step == self._step)
        ):
            return node
        node = node or self._tree.put(parent, name, Node(NodeState.MISSED))
        if is_private(path := path_of([*walk.names, name])):  # it began empty, so the model has all of its links
            node.state = NodeState.PLAIN
            return node
        entry = self._root.look(path)
        node.step = self._step
        if not entry or not entry.target:
            node.state = NodeState.PLAIN if entry else NodeState.MISSED
        elif node.state is NodeState.ARRIVED or predates(entry.status.st_ctime_ns, at):
            self.misled |= node.trusted
            node.state, node.target = NodeState.LINK, entry.target
        else:
            node.state = NodeState.TOO_YOUNG  # it would have been replayed by now, had it been made before the call
        return node

    def _forget_folders(self) -> None:
        self._folders.clear()
        self._plain.clear()

    def _prune(self) -> None:
        """Keeps the links: anything else can be looked up again."""
        links = [(path, node.target) for path, node in self._tree.nodes() if node.state is NodeState.LINK]
        self._tree = Tree()
        self._forget_folders()
        for path, target in links:
            if self._tree.size > MAX_NODES // 2:
                self.overflowed = True
                break
            self._tree.replace(path, Node(NodeState.LINK, target))

    # The replay. Each takes resolved paths, for a call that succeeded.

    def changed(self, resolved: Resolved) -> None:
        for node in resolved.passed:
            node.trusted = True

    def made(self, path: bytes, target: bytes | None = None) -> None:
        self._replace(path, Node(NodeState.PLAIN) if target is None else Node(NodeState.LINK, target))

    def linked(self, path: bytes, new_path: bytes) -> None:
        old = self._tree.get(path) if path.startswith(b"/") or is_private(path) else None
        self._replace(
            new_path,
            Node(NodeState.LINK, old.target) if old and old.state is NodeState.LINK else Node(NodeState.ARRIVED),
        )

    def renamed(self, path: bytes, new_path: bytes, *, exchange: bool) -> None:
        self.views.renamed(path, new_path, exchange=exchange)
        moved = _arrived(self._replace(path, None))
        replaced = self._replace(new_path, moved)
        if exchange:
            self._replace(path, replaced := _arrived(replaced))
        if moved.trusted:
            self._confirm_folder(new_path)
        if replaced and replaced.trusted:  # only a folder can replace a folder
            self._confirm_folder(path if exchange else new_path)

    def removed(self, path: bytes, *, directory: bool) -> None:
        old = self._replace(path, None)
        self.misled |= old is not None and old.trusted and not directory

    def finish(self) -> None:
        """A young link that the sandbox never made was there all along, with its time changed."""
        self.misled |= any(node.trusted and node.state is NodeState.TOO_YOUNG for _, node in self._tree.nodes())

    def _confirm_folder(self, path: bytes) -> None:
        entry = self._root.look(path)
        self.misled |= entry is not None and not stat.S_ISDIR(entry.status.st_mode)

    def _replace(self, path: bytes, node: Node | None) -> Node | None:
        if node and (path == b"/dev" or node.target != _DESCRIPTOR_LINKS.get(path, node.target)):
            self.trusts_dev = False
        old = self._tree.replace(path, node)
        if old and old.walked:
            self._forget_folders()
        return old


def predates(file_time_ns: int, at: int) -> bool:
    """Whether a file's time is surely before `at`, which is on the boot clock."""
    return time.time_ns() - file_time_ns > time.clock_gettime_ns(time.CLOCK_BOOTTIME) - at + _CTIME_SLACK_NS


def _arrived(node: Node | None) -> Node:
    node = node or Node(NodeState.ARRIVED)
    if node.state in (NodeState.MISSED, NodeState.TOO_YOUNG):  # we had looked after it left
        node.state = NodeState.ARRIVED
    return node


def _result(walk: Walk, top: bytes) -> Resolved:
    path = path_of(walk.names) or top
    if is_private(path):
        return Resolved(path, PATH_SOURCE_ANONYMOUS)
    guessed = any(node.state is not NodeState.PLAIN for node in walk.passed)
    return Resolved(path, PATH_SOURCE_JOINED if guessed else PATH_SOURCE_RESOLVED, tuple(walk.passed))
