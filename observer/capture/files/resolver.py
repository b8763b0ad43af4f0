"""Resolves symlinks in the paths of calls that leave no descriptor, as they stood at the time of the call.

The sandbox runs ahead of us, so its tree may have changed since. Its own changes are therefore replayed in order
into a model of the tree, and the real tree is asked only about names that the model lacks.
"""

import time
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from observer.capture.files.root import Root
from observer.v1.events_pb2 import PATH_SOURCE_JOINED, PATH_SOURCE_RESOLVED, PATH_SOURCE_UNKNOWN, PathSource

_MAX_NODES = 100_000
_MAX_LINKS = 40  # as in the kernel
_CTIME_SLACK_NS = 20_000_000  # file times come from a coarse clock
_MAGIC_LINKS = frozenset({b"cwd", b"exe", b"fd", b"map_files", b"ns"})
_SPECIAL_NAMES = _MAGIC_LINKS | {b"", b".", b"..", b"root"}


class _State(Enum):
    PLAIN = auto()  # not a symlink
    LINK = auto()
    ARRIVED = auto()  # renamed or linked from a name that we never looked at
    MISSED = auto()  # not there when we looked
    ASSUMED = auto()  # missed, yet a change has passed through it


@dataclass(slots=True, eq=False)
class _Node:
    state: _State
    target: bytes = b""
    step: int = 0  # a miss is forgotten with the next step, before which the harness may have copied files in
    walked: bool = False  # a remembered folder may rest on it
    children: dict[bytes, "_Node"] = field(default_factory=dict)


class Resolved(NamedTuple):
    path: bytes
    source: PathSource
    guesses: tuple[_Node, ...] = ()  # folders on the way that were not there to be looked at


class _Walk(NamedTuple):
    names: list[bytes]
    nodes: list[_Node]  # one more than names: the root is first
    guesses: list[_Node]


class Resolver:
    def __init__(self, root: Root) -> None:
        self._root = root
        self._step = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._tree = _Node(_State.PLAIN)
        self._nodes = 0
        self._folders: dict[tuple[bytes, bytes, bool], tuple[Resolved, _Node] | None] = {}
        self._plain: dict[bytes, dict[bytes, _Node]] = {}  # the entries of folders that are their own real path

    def _forget_folders(self) -> None:
        self._folders.clear()
        self._plain.clear()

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
        if self._nodes > _MAX_NODES or len(self._folders) > _MAX_NODES:
            self._start_afresh()
        folder, _, name = given.rstrip(b"/").rpartition(b"/")
        key = (base, folder, given[:1] == b"/")
        if key not in self._folders:
            self._folders[key] = self._resolve_folder(*key, at)
        if (known := self._folders[key]) and name not in _SPECIAL_NAMES:
            (path, source, guesses), node = known
            child = node.children.get(name)
            if not follow or (child.state is _State.PLAIN if child else absent):
                return Resolved(path + b"/" + name, source, guesses)
        if walk := self._walk(base, given, key[2], at, follow=follow):
            return _result(walk, b"/")
        return Resolved(base + b"/" + given.lstrip(b"/"), PATH_SOURCE_UNKNOWN)

    def _resolve_folder(self, base: bytes, folder: bytes, absolute: bool, at: int) -> tuple[Resolved, _Node] | None:
        walk = self._walk(base, folder + b"/.", absolute, at, follow=True)
        if not walk:
            return None
        resolved = _result(walk, b"")
        self._plain[resolved.path] = walk.nodes[-1].children
        return resolved, walk.nodes[-1]

    def _walk(self, base: bytes, given: bytes, absolute: bool, at: int, *, follow: bool) -> _Walk | None:
        names = [name for name in base.split(b"/") if name]
        walk = _Walk(names, self._nodes_along(names), [])
        floor = len(names) if absolute else 0  # after a chroot, the base of an absolute path is the new root
        pending = given.rstrip(b"/").split(b"/")[::-1]
        links = 0
        while pending:
            name = pending.pop()
            if name == b"..":
                _back_to(walk, max(floor, len(names) - 1))
            elif names[:1] == [b"proc"] and len(names) > 1 and (pending or follow) and name == b"root":
                _back_to(walk, floor)
            elif names[:1] == [b"proc"] and len(names) > 1 and (pending or follow) and name in _MAGIC_LINKS:
                return None
            elif name not in (b"", b"."):
                node = self._child(walk, name, at) if pending or follow else _Node(_State.PLAIN)
                node.walked |= bool(pending)
                if node.state is not _State.LINK:
                    if pending and node.state is not _State.PLAIN:
                        walk.guesses.append(node)
                    names.append(name)
                    walk.nodes.append(node)
                    continue
                if (links := links + 1) > _MAX_LINKS:
                    return None
                if node.target.startswith(b"/"):
                    _back_to(walk, floor)
                pending += node.target.rstrip(b"/").split(b"/")[::-1]
        return walk

    def _child(self, walk: _Walk, name: bytes, at: int) -> _Node:
        parent = walk.nodes[-1]
        node = parent.children.get(name)
        arrived = node is not None and node.state is _State.ARRIVED
        if node and not arrived and (node.state is not _State.MISSED or node.step == self._step):
            return node
        if walk.names[:1] == [b"proc"]:
            return _Node(_State.PLAIN)  # its links mean something else to us than to the sandbox
        node = node or self._put(parent, name, _Node(_State.MISSED))
        node.state, node.step = _State.MISSED, self._step
        entry = self._root.look(b"/" + b"/".join([*walk.names, name]))
        if entry and entry.target is None:
            node.state = _State.PLAIN
        elif entry and entry.target and (arrived or predates(entry.status.st_ctime_ns, at)):
            # A younger link would have been replayed by now, had it been made before the call.
            node.state, node.target = _State.LINK, entry.target
        return node

    def _put(self, parent: _Node, name: bytes, node: _Node) -> _Node:
        self._nodes += 1
        parent.children[name] = node
        return node

    def _nodes_along(self, names: list[bytes]) -> list[_Node]:
        """The nodes of a path that is known to hold no symlink."""
        nodes = [self._tree]
        for name in names:
            node = nodes[-1].children.get(name)
            if node and node.state is _State.LINK:
                self._forget_folders()
            if node is None or node.state is _State.LINK:
                node = self._put(nodes[-1], name, _Node(_State.PLAIN))
            node.walked = True
            nodes.append(node)
        return nodes

    def _replace(self, path: bytes, node: _Node | None) -> _Node | None:
        *folders, name = path.split(b"/")[1:] or [b""]
        parent = self._nodes_along(folders)[-1]
        old = parent.children.pop(name, None)
        if node:
            self._put(parent, name, node)
        if old and old.walked:
            self._forget_folders()
        return old

    # The replay. Each takes resolved paths, for a call that succeeded.

    def changed(self, resolved: Resolved) -> None:
        for node in resolved.guesses:
            if node.state is _State.MISSED:
                node.state = _State.ASSUMED

    def made(self, path: bytes, target: bytes | None = None) -> None:
        self._replace(path, _Node(_State.PLAIN) if target is None else _Node(_State.LINK, target))

    def linked(self, new_path: bytes) -> None:
        self._replace(new_path, _Node(_State.ARRIVED))

    def renamed(self, path: bytes, new_path: bytes, *, exchange: bool) -> None:
        replaced = self._replace(new_path, _moved(self._replace(path, None)))
        if exchange:
            self._replace(path, _moved(replaced))

    def removed(self, path: bytes, *, directory: bool) -> bool:
        """Tells whether this shows that an earlier change went through a symlink that we took for a folder."""
        old = self._replace(path, None)
        return old is not None and old.state is _State.ASSUMED and not directory


def predates(file_time_ns: int, at: int) -> bool:
    """Whether a file's time is surely before `at`, which is on the boot clock."""
    return time.time_ns() - file_time_ns > time.clock_gettime_ns(time.CLOCK_BOOTTIME) - at + _CTIME_SLACK_NS


def _moved(node: _Node | None) -> _Node:
    node = node or _Node(_State.ARRIVED)
    if node.state is _State.MISSED:
        node.state = _State.ARRIVED
    return node


def _back_to(walk: _Walk, depth: int) -> None:
    del walk.names[depth:], walk.nodes[depth + 1 :]


def _result(walk: _Walk, top: bytes) -> Resolved:
    path = b"".join(b"/" + name for name in walk.names) or top
    return Resolved(path, PATH_SOURCE_JOINED if walk.guesses else PATH_SOURCE_RESOLVED, tuple(walk.guesses))
