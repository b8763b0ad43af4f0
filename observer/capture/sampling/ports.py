"""Finds the port that a socket listens on."""

from collections.abc import Iterator
from contextlib import suppress

from observer.capture.sampling.procfs import ProcFolder

_TABLE_BYTES = 1 << 21
_REMEMBERED = 1 << 16
_LISTEN, _UNCONNECTED = b"0A", b"07"


class Ports:
    """A cache of sockets' ports. To list sockets the kernel walks a host-wide table, so each is looked up only once."""

    def __init__(self) -> None:
        self._known: dict[int, int] = {}
        self._tables: dict[tuple[bytes, str], dict[int, int]] = {}

    def next_round(self) -> None:
        self._tables.clear()
        if len(self._known) > _REMEMBERED:
            self._known.clear()

    def of(self, folder: ProcFolder, inode: int) -> int:
        """A socket's port, or 0 if it has none, is connected, or is not yet in use."""
        if inode not in self._known:
            namespace = folder.link("ns/net")
            for name in ("unix", "netlink", "udp", "udp6", "tcp", "tcp6"):
                if (namespace, name) not in self._tables:
                    self._tables[namespace, name] = dict(_sockets(folder, name))
                if inode in (table := self._tables[namespace, name]):
                    self._known[inode] = table[inode]
                    break
        return self._known.get(inode, 0)


def _sockets(folder: ProcFolder, table: str) -> Iterator[tuple[int, int]]:
    with suppress(FileNotFoundError):  # a kernel without IPv6
        for line in folder.read(f"net/{table}", _TABLE_BYTES).split(b"\n")[1:-1]:
            fields = line.split()
            with suppress(IndexError, ValueError):  # a Unix socket's name may hold a newline
                if table in ("unix", "netlink"):
                    yield int(fields[6 if table == "unix" else 9]), 0
                else:
                    serving = fields[3] == (_LISTEN if table.startswith("tcp") else _UNCONNECTED)
                    yield int(fields[9]), int(fields[1].rpartition(b":")[2], 16) if serving else 0
