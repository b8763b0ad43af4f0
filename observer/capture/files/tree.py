"""A model of the part of a sandbox's tree that its calls have named. Paths here hold no symlinks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

_PRIVATE = b"private:"  # how the probes begin the path of a file on a tmpfs that only some namespace has
_UNREACHABLE = b"\0"  # In the model, such a file system hangs below the root, under a name that no call can give.


def is_private(path: bytes) -> bool:
    return path.startswith(_PRIVATE)


def names_of(path: bytes) -> list[bytes]:
    if path.startswith(_PRIVATE):
        return (_UNREACHABLE + path).split(b"/")
    return path.split(b"/")[1:] if len(path) > 1 else []


def path_of(names: list[bytes]) -> bytes:
    """Joins names into a path. The root's path is empty."""
    path = b"/".join(names)
    return path[1:] if path.startswith(_UNREACHABLE) else path and b"/" + path


class NodeState(Enum):
    PLAIN = auto()  # not a symlink
    LINK = auto()
    ARRIVED = auto()  # renamed or linked from a name that we never looked at
    MISSED = auto()  # not there when we looked
    TOO_YOUNG = auto()  # a link when we looked, but newer than the call


PLAIN, LINK, ARRIVED, MISSED, TOO_YOUNG = NodeState  # looking a member up on its enum is slow


@dataclass(slots=True, eq=False)
class Node:
    state: NodeState
    target: bytes = b""
    # The step in which the name was missed. The harness may copy files in before the next step, so a miss then expires.
    step: int = 0
    trusted: bool = False  # a change was recorded on the belief that this is a folder
    children: dict[bytes, "Node"] = field(default_factory=dict)
    dependents: set[bytes] | None = None  # the keys of remembered folders whose path led through it


class Tree:
    def __init__(self, on_corrected: Callable[[Node], None]) -> None:
        """`on_corrected` is called with a node that was taken for a link, and has turned out to be a folder."""
        self._on_corrected = on_corrected
        self.root = Node(PLAIN)
        self.size = 0  # of all that was ever put in it

    def put(self, parent: Node, name: bytes, node: Node) -> Node:
        self.size += 1
        parent.children[name] = node
        return node

    def folders(self, names: list[bytes]) -> list[Node]:
        """The nodes from the root down a path, which the kernel has shown to consist of folders."""
        nodes = [node := self.root]
        for name in names:
            node = node.children.get(name) or self.put(node, name, Node(PLAIN))
            if node.state is LINK:  # it was replaced from outside the sandbox
                node.state = PLAIN
                self._on_corrected(node)
            nodes.append(node)
        return nodes

    def nodes(self) -> Iterator[tuple[bytes, Node]]:
        pending = [(b"", self.root)]
        while pending:
            path, node = pending.pop()
            yield path, node
            pending += ((path + b"/" + name, child) for name, child in node.children.items())
