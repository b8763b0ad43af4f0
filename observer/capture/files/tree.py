"""A model of the part of a sandbox's tree that its calls have named. Paths here hold no symlinks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

_PRIVATE = b"private:"  # how the probes begin the path of a file on a tmpfs that only some namespace has
_UNREACHABLE = b"\0"  # such a file system hangs below the model's root, under a name that no call can give


def is_private(path: bytes) -> bool:
    return path.startswith(_PRIVATE)


def names_of(path: bytes) -> list[bytes]:
    return [name for name in (_UNREACHABLE + path if is_private(path) else path).split(b"/") if name]


def path_of(names: list[bytes]) -> bytes:
    """The root's path is empty."""
    path = b"/".join(names)
    return path[1:] if path.startswith(_UNREACHABLE) else path and b"/" + path


class NodeState(Enum):
    PLAIN = auto()  # not a symlink
    LINK = auto()
    ARRIVED = auto()  # renamed or linked from a name that we never looked at
    MISSED = auto()  # not there when we looked
    TOO_YOUNG = auto()  # a link when we looked, but newer than the call


@dataclass(slots=True, eq=False)
class Node:
    state: NodeState
    target: bytes = b""
    step: int = 0  # a miss is forgotten with the next step, before which the harness may have copied files in
    walked: bool = False  # a remembered folder may rest on it
    trusted: bool = False  # a change was recorded on the belief that this is a folder
    children: dict[bytes, "Node"] = field(default_factory=dict)


class Tree:
    def __init__(self) -> None:
        self.root = Node(NodeState.PLAIN)
        self.size = 0  # of all that was ever put in it

    def put(self, parent: Node, name: bytes, node: Node) -> Node:
        self.size += 1
        parent.children[name] = node
        return node

    def folders(self, names: list[bytes]) -> list[Node]:
        """The nodes from the root down a path, which the kernel has shown to consist of folders."""
        nodes = [self.root]
        for name in names:
            node = nodes[-1].children.get(name) or self.put(nodes[-1], name, Node(NodeState.PLAIN))
            if node.state is NodeState.LINK:  # it was replaced from outside the sandbox
                node.state = NodeState.PLAIN
            node.walked = True
            nodes.append(node)
        return nodes

    def get(self, path: bytes) -> Node | None:
        *folders, name = names_of(path) or [b""]
        return self.folders(folders)[-1].children.get(name)

    def replace(self, path: bytes, node: Node | None) -> Node | None:
        """Returns what was there."""
        *folders, name = names_of(path) or [b""]
        parent = self.folders(folders)[-1]
        old = parent.children.pop(name, None)
        if node:
            self.put(parent, name, node)
        return old

    def nodes(self) -> Iterator[tuple[bytes, Node]]:
        pending = [(b"", self.root)]
        while pending:
            path, node = pending.pop()
            yield path, node
            pending += ((path + b"/" + name, child) for name, child in node.children.items())
