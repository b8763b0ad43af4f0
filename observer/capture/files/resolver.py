"""Resolves symlinks in the paths of calls that leave no descriptor, as they stood at the time of the call.

The sandbox runs ahead of us, so its tree may have changed since. Its own changes are therefore replayed in order
into a model of the tree, and the real tree is asked only about names that the model lacks.
"""

import stat
import time
from typing import NamedTuple

from observer.capture.files.root import Root
from observer.capture.files.tree import Node, State, Tree
from observer.v1.events_pb2 import PATH_SOURCE_JOINED, PATH_SOURCE_RESOLVED, PATH_SOURCE_UNKNOWN, PathSource

MAX_NODES = 100_000
_MAX_LINKS = 40  # as in the kernel
_CTIME_SLACK_NS = 20_000_000  # file times come from a coarse clock
_MAGIC_LINKS = frozenset({b"cwd", b"exe", b"fd", b"map_files", b"ns"})
_SPECIAL_NAMES = _MAGIC_LINKS | {b"", b".", b"..", b"root"}
_DESCRIPTOR_LINKS = frozenset({b"/dev", b"/dev/fd", b"/dev/stdin", b"/dev/stdout", b"/dev/stderr"})


class Resolved(NamedTuple):
    path: bytes
    source: PathSource
    passed: tuple[Node, ...] = ()  # what was taken for folders on the way


class _Walk(NamedTuple):
    names: list[bytes]
    nodes: list[Node]  # one more than names: the root is first
    passed: list[Node]


class Resolver:
    def __init__(self, root: Root) -> None:
        self.misled = False
        """It has turned out that some change went through a link that was not followed. The reader resets this."""
        self.overflowed = False
        """Links were forgotten, for want of room. The reader resets this."""
        self.trusts_dev = True
        """/dev/fd and /dev/stdout still lead where the probes assume."""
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
            if not follow or (child.state is State.PLAIN if child else absent):
                return Resolved(path + b"/" + name, source, passed)
        if walk := self._walk(base, given, key[2], at, follow=follow):
            return _result(walk, b"/")
        return Resolved(base + b"/" + given.lstrip(b"/"), PATH_SOURCE_UNKNOWN)

    def _resolve_folder(self, base: bytes, folder: bytes, absolute: bool, at: int) -> tuple[Resolved, Node] | None:
        walk = self._walk(base, folder + b"/.", absolute, at, follow=True)
        if not walk:
            return None
        resolved = _result(walk, b"")
        self._plain[resolved.path] = walk.nodes[-1].children
        return resolved, walk.nodes[-1]

    def _walk(self, base: bytes, given: bytes, absolute: bool, at: int, *, follow: bool) -> _Walk | None:
        names = [name for name in base.split(b"/") if name]
        walk = _Walk(names, self._tree.folders(names), [])
        floor = len(names) if absolute else 0  # after a chroot, the base of an absolute path is the new root
        pending = given.rstrip(b"/").split(b"/")[::-1]
        links = 0
        while pending:
            name = pending.pop()
            follows = bool(pending) or follow
            # The links in /proc mean something else to us than to the sandbox.
            in_proc = len(names) > 1 and names[0] == b"proc"
            if in_proc and (name == b".." or (follows and name in _MAGIC_LINKS)):
                return None
            if in_proc and follows and name == b"root":
                _back_to(walk, floor)
            elif name == b"..":
                _back_to(walk, max(floor, len(names) - 1))
            elif name not in (b"", b"."):
                node = self._child(walk, name, at) if follows and names[:1] != [b"proc"] else Node(State.PLAIN)
                node.walked |= bool(pending)
                if node.state is not State.LINK:
                    if pending:
                        walk.passed.append(node)
                    names.append(name)
                    walk.nodes.append(node)
                    continue
                if (links := links + 1) > _MAX_LINKS:
                    return None
                if node.target.startswith(b"/"):
                    _back_to(walk, floor)
                pending += node.target.rstrip(b"/").split(b"/")[::-1]
        return walk

    def _child(self, walk: _Walk, name: bytes, at: int) -> Node:
        parent = walk.nodes[-1]
        node = parent.children.get(name)
        if node and (
            node.state in (State.PLAIN, State.LINK) or (node.state is State.MISSED and node.step == self._step)
        ):
            return node
        node = node or self._tree.put(parent, name, Node(State.MISSED))
        entry = self._root.look(b"/" + b"/".join([*walk.names, name]))
        node.step = self._step
        if not entry or not entry.target:
            node.state = State.PLAIN if entry else State.MISSED
        elif node.state is State.ARRIVED or predates(entry.status.st_ctime_ns, at):
            self.misled |= node.trusted
            node.state, node.target = State.LINK, entry.target
        else:
            node.state = State.TOO_YOUNG  # it would have been replayed by now, had it been made before the call
        return node

    def _forget_folders(self) -> None:
        self._folders.clear()
        self._plain.clear()

    def _prune(self) -> None:
        """Keeps the links: anything else can be looked up again."""
        links = [(path, node.target) for path, node in self._tree.nodes() if node.state is State.LINK]
        self._tree = Tree()
        self._forget_folders()
        for path, target in links:
            if self._tree.size > MAX_NODES // 2:
                self.overflowed = True
                break
            self._tree.replace(path, Node(State.LINK, target))

    # The replay. Each takes resolved paths, for a call that succeeded.

    def changed(self, resolved: Resolved) -> None:
        for node in resolved.passed:
            node.trusted = True

    def made(self, path: bytes, target: bytes | None = None) -> None:
        self._replace(path, Node(State.PLAIN) if target is None else Node(State.LINK, target))

    def linked(self, path: bytes, new_path: bytes) -> None:
        old = self._tree.get(path) if path.startswith(b"/") else None
        self._replace(
            new_path, Node(State.LINK, old.target) if old and old.state is State.LINK else Node(State.ARRIVED)
        )

    def renamed(self, path: bytes, new_path: bytes, *, exchange: bool) -> None:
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
        self.misled |= any(node.trusted and node.state is State.TOO_YOUNG for _, node in self._tree.nodes())

    def _confirm_folder(self, path: bytes) -> None:
        entry = self._root.look(path)
        self.misled |= entry is not None and not stat.S_ISDIR(entry.status.st_mode)

    def _replace(self, path: bytes, node: Node | None) -> Node | None:
        if node and path in _DESCRIPTOR_LINKS and not node.target.startswith(b"/proc/self/fd"):
            self.trusts_dev = False
        old = self._tree.replace(path, node)
        if old and old.walked:
            self._forget_folders()
        return old


def predates(file_time_ns: int, at: int) -> bool:
    """Whether a file's time is surely before `at`, which is on the boot clock."""
    return time.time_ns() - file_time_ns > time.clock_gettime_ns(time.CLOCK_BOOTTIME) - at + _CTIME_SLACK_NS


def _arrived(node: Node | None) -> Node:
    node = node or Node(State.ARRIVED)
    if node.state in (State.MISSED, State.TOO_YOUNG):  # we had looked after it left
        node.state = State.ARRIVED
    return node


def _back_to(walk: _Walk, depth: int) -> None:
    del walk.names[depth:], walk.nodes[depth + 1 :]


def _result(walk: _Walk, top: bytes) -> Resolved:
    path = b"".join(b"/" + name for name in walk.names) or top
    guessed = any(node.state is not State.PLAIN for node in walk.passed)
    return Resolved(path, PATH_SOURCE_JOINED if guessed else PATH_SOURCE_RESOLVED, tuple(walk.passed))
