"""Resolves symlinks in the paths of calls that leave no descriptor, as they stood at the time of the call.

The sandbox runs ahead of us, so its tree may have changed since. Its own changes are therefore replayed in order
into a model of the tree, and the real tree is asked only about names that the model lacks.
"""

import stat
import time

from observer.capture.files.folders import SPECIAL_NAMES, ResolvedFolder, folder_key, parts_of_key
from observer.capture.files.root import Root
from observer.capture.files.tree import ARRIVED, LINK, MISSED, PLAIN, TOO_YOUNG, Node, Tree, is_private, path_of
from observer.capture.files.views import MountView, MountViews, Spot
from observer.capture.files.walk import MAGIC_LINKS, Resolved, ViewWalk, Walk
from observer.capture.records import ViewBlob
from observer.v1.events_pb2 import PATH_SOURCE_UNKNOWN

MAX_NODES = 100_000
_MAX_DEPENDENCIES = 4 * MAX_NODES
_CERTAIN = (PLAIN, LINK)
_MAX_LINKS = 40  # as in the kernel
_CTIME_SLACK_NS = 20_000_000  # file times come from a coarse clock
_MAGIC_FOLDERS = frozenset({b"fd", b"map_files", b"ns"})  # only their entries are links
_OWN_FOLDERS = (b"self", b"thread-self")
# Where the probes assume that these lead.
DESCRIPTOR_LINKS = {
    b"/dev/fd": b"/proc/self/fd",
    b"/dev/stdin": b"/proc/self/fd/0",
    b"/dev/stdout": b"/proc/self/fd/1",
    b"/dev/stderr": b"/proc/self/fd/2",
}


class Resolver:
    def __init__(self, root: Root) -> None:
        self.misled = False
        """Whether some change turned out to go through a link that was not followed. The decoder resets this."""
        self.overflowed = False
        """Whether links were forgotten for lack of room. The decoder resets this."""
        self.trusts_dev = True
        """Whether /dev/fd and /dev/stdout still lead where the probes assume."""
        self.folders: dict[bytes, ResolvedFolder | None] = {}
        """The folders that have been resolved, by `folder_key`."""
        self.views = MountViews()
        self._root = root
        self._step = 0
        self._tree = Tree(self._forget_folders_through)
        self._dependencies = 0  # of remembered folders on nodes, since the tree was new

    def step_started(self) -> None:
        self._step += 1
        self.folders.clear()

    def folder(self, key: bytes, at: int) -> ResolvedFolder | None:
        if key in self.folders:
            return self.folders[key]
        view, base, given = parts_of_key(key)
        walk = self._begin_walk(view, base, given)
        is_known = self._walk(walk, given + b".", at, follow=True)
        self._dependencies += 1 + len(walk.touched)
        for node in walk.touched:
            if node.dependents is None:
                node.dependents = set()
            node.dependents.add(key)
        self.folders[key] = folder = ResolvedFolder.at_end_of(walk, base) if is_known else None
        return folder

    def is_no_link(self, node: Node) -> bool:
        """Whether the node is known not to be a symlink, with no further look at the real tree."""
        return node.state is not LINK and self._is_current(node)

    def resolve(
        self, base: bytes, given: bytes, at: int, *, follow: bool, absent: bool = False, view: bytes = b""
    ) -> Resolved:
        """Resolves `given`, the caller's string, from `base`, the kernel's path of its start, as of boot time `at`.

        `absent` says that the call found nothing at the end of the path, so no look is spent on that. `view` is a
        ViewBlob, for a process that has mounts of its own.
        """
        self.make_room()
        folder, slash, name = given.rstrip(b"/").rpartition(b"/")
        known = None if name in SPECIAL_NAMES else self.folder(folder_key(view, base, folder + slash), at)
        if known and name not in known.special_names:
            path, source, passed = known.resolved
            child = known.entries.get(name)
            if not follow or (child.state is PLAIN if child else absent):
                return Resolved(path + b"/" + name, source, passed)
        return self._resolve(self._begin_walk(view, base, given), base, given, at, follow=follow)

    def resolve_from_root(self, view: MountView, given: bytes, at: int, *, follow: bool) -> Resolved:
        """Like `resolve`, for an absolute name in a view whose root the kernel has not given as the name's start."""
        self.make_room()
        root = view.root or Spot(0, None)
        return self._resolve(ViewWalk(self._tree, view, root), root.path or b"", given, at, follow=follow)

    def _begin_walk(self, view: bytes, base: bytes, given: bytes) -> Walk:
        if not view:
            return Walk(self._tree, base, absolute=given.startswith(b"/"))
        where = ViewBlob.from_buffer_copy(view)
        return ViewWalk(self._tree, self.views.get(where.view), Spot(where.mount, base))

    def _resolve(self, walk: Walk, base: bytes, given: bytes, at: int, *, follow: bool) -> Resolved:
        if self._walk(walk, given, at, follow=follow):
            return walk.result(b"/")
        if walk.descriptor and not isinstance(walk, ViewWalk):
            return Resolved(b"fd:" + walk.descriptor, PATH_SOURCE_UNKNOWN)
        return Resolved(base + b"/" + given.lstrip(b"/"), PATH_SOURCE_UNKNOWN)

    def _is_current(self, node: Node) -> bool:
        """Whether the model can be trusted about a name, so that no look at the real tree is needed."""
        return node.state in _CERTAIN or (node.state is MISSED and node.step == self._step)

    def _walk(self, walk: Walk, given: bytes, at: int, *, follow: bool) -> bool:
        """Takes `walk` along `given`, and tells whether it is known where that ends."""
        pending = given.rstrip(b"/").split(b"/")[::-1]
        links = 0
        while pending and not walk.is_lost:
            name, names = pending.pop(), walk.names
            follows = bool(pending) or follow
            # The links in /proc mean something else to us than to the sandbox.
            in_proc = len(names) > 1 and names[0] == b"proc"
            if in_proc and (name == b".." or (follows and name in MAGIC_LINKS)):
                if name == b"fd" and follow and len(pending) == 1 and names[-1] in _OWN_FOLDERS:
                    walk.descriptor = pending[0]
                if pending or name not in _MAGIC_FOLDERS:
                    return False
                walk.down(name, Node(PLAIN))
            elif in_proc and follows and name == b"root":
                if names[-1] not in _OWN_FOLDERS:  # another process can have another root, or other mounts
                    return False
                walk.to_root()
            elif name == b"..":
                walk.up()
            elif name not in (b"", b".") and not walk.cross(name):
                node = self._child(walk, name, at) if follows and names[:1] != [b"proc"] else Node(PLAIN)
                walk.touched.append(node)
                if node.state is not LINK:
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
        if node and self._is_current(node):
            return node
        node = node or self._tree.put(parent, name, Node(MISSED))
        # A private file system began empty, so the model has all of its links.
        if is_private(path := path_of([*walk.names, name])):
            node.state = PLAIN
            return node
        entry = self._root.look(path)
        node.step = self._step
        if not entry or not entry.target:
            node.state = PLAIN if entry else MISSED
        elif node.state is ARRIVED or predates(entry.status.st_ctime_ns, at):
            self.misled |= node.trusted
            node.state, node.target = LINK, entry.target
            self._forget_folders_through(node)
        else:
            node.state = TOO_YOUNG  # Had the link been made before the call, it would have been replayed by now.
        return node

    def make_room(self) -> None:
        """If the model is full, keeps only the links: anything else can be looked up again."""
        if self._tree.size <= MAX_NODES and self._dependencies <= _MAX_DEPENDENCIES:
            return
        links = [(path, node.target) for path, node in self._tree.nodes() if node.state is LINK]
        self._tree, self._dependencies = Tree(self._forget_folders_through), 0
        self.folders.clear()
        for path, target in links:
            if self._tree.size > MAX_NODES // 2:
                self.overflowed = True
                break
            self._replace(path, Node(LINK, target))

    # The methods below replay the sandbox's changes. Each takes the resolved paths of a call that succeeded.

    def changed(self, resolved: Resolved) -> None:
        for node in resolved.passed:
            node.trusted = True

    def mounted(self, view: int, top: Spot, point: Spot | None) -> None:
        self.views.add(view, top, point)
        self.folders.clear()

    def made(self, path: bytes, target: bytes | None = None) -> None:
        self._replace(path, Node(PLAIN) if target is None else Node(LINK, target))

    def linked(self, path: bytes, new_path: bytes) -> None:
        old = self.node(path) if path.startswith(b"/") or is_private(path) else None
        self._replace(new_path, Node(LINK, old.target) if old and old.state is LINK else Node(ARRIVED))

    def renamed(self, path: bytes, new_path: bytes, *, exchange: bool) -> None:
        if self.views.renamed(path, new_path, exchange=exchange):
            self.folders.clear()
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
        """Checks at the end for links that seemed too young.

        The sandbox never made them, so they were there all along.
        """
        self.misled |= any(node.trusted and node.state is TOO_YOUNG for _, node in self._tree.nodes())

    def _confirm_folder(self, path: bytes) -> None:
        entry = self._root.look(path)
        self.misled |= entry is not None and not stat.S_ISDIR(entry.status.st_mode)

    def _place(self, path: bytes) -> tuple[dict[bytes, Node], bytes]:
        """The entries of the folder that holds a resolved path, and the path's name there."""
        parent, _, name = path.rpartition(b"/")
        folder = self.folders.get(key := parent + b"//") or self.folder(key, 0)
        return folder.entries if folder else {}, name

    def node(self, path: bytes) -> Node | None:
        entries, name = self._place(path)
        return entries.get(name)

    def _replace(self, path: bytes, node: Node | None) -> Node | None:
        if node and (path == b"/dev" or node.target != DESCRIPTOR_LINKS.get(path, node.target)):
            self.trusts_dev = False
        entries, name = self._place(path)
        old = entries.pop(name, None)
        if node:
            entries[name] = node
            self._tree.size += 1
        if old and old.dependents:
            self._forget_folders_through(old)
        return old

    def _forget_folders_through(self, node: Node) -> None:
        for key in node.dependents or ():
            self.folders.pop(key, None)
        node.dependents = None


def predates(file_time_ns: int, at: int) -> bool:
    """Whether a file's time is surely before `at`, which is on the boot clock."""
    return time.time_ns() - file_time_ns > time.clock_gettime_ns(time.CLOCK_BOOTTIME) - at + _CTIME_SLACK_NS


def _arrived(node: Node | None) -> Node:
    node = node or Node(ARRIVED)
    if node.state in (MISSED, TOO_YOUNG):  # The look came after the file had already moved.
        node.state = ARRIVED
    return node
