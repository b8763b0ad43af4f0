"""Keeps sandboxes from calling the daemon.

gRPC does not tell who is at the other end of a Unix socket. So connections are accepted here, and those from
outside every sandbox are relayed to a gRPC socket that has no name.
"""

import asyncio
import contextlib
import os
import select
import socket
import struct
from collections.abc import AsyncIterator, Callable

import structlog

from observer.store.folder import Descriptor

log = structlog.get_logger()

Confined = Callable[[int], bool]

_SO_PEERPIDFD = 77
_CREDENTIALS = struct.Struct("iII")


@contextlib.asynccontextmanager
async def relaying(listener: socket.socket, target: Descriptor, confined: Confined | None) -> AsyncIterator[None]:
    """Relays from `listener` to the socket open as `target`, unless the peer's pid is `confined`."""
    connections: set[asyncio.Task[None]] = set()
    warned = False

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal warned
        with contextlib.suppress(OSError), contextlib.closing(writer):
            if confined is None or await asyncio.to_thread(_admits, writer.get_extra_info("socket"), confined):
                inner_reader, inner_writer = await asyncio.open_unix_connection(f"/proc/self/fd/{target.fd}")
                await asyncio.gather(_copy(reader, inner_writer), _copy(inner_reader, writer))
            elif not warned:
                warned = True
                log.warning("refused a connection from inside a sandbox")

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(relay(reader, writer))
        connections.add(task)
        task.add_done_callback(connections.discard)

    server = await asyncio.start_unix_server(accept, sock=listener, backlog=1024)
    try:
        yield
    finally:
        server.close()
        if connections:
            # The last bytes of a stream may still be on their way out.
            await asyncio.wait(connections, timeout=1)


def _admits(connection: socket.socket, confined: Confined) -> bool:
    pid, _, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    if pid == 0:  # The peer is outside this PID namespace.
        return not confined(pid)
    # A sandboxed process could connect, pass the connection on and exit, leaving no pid to find fault with.
    with Descriptor(_peer_pidfd(connection, pid)) as peer:
        exited = select.poll()
        exited.register(peer.fd, select.POLLIN)
        return not confined(pid) and not exited.poll(0)


def _peer_pidfd(connection: socket.socket, pid: int) -> int:
    try:
        return connection.getsockopt(socket.SOL_SOCKET, _SO_PEERPIDFD)
    except OSError:  # The option came with Linux 6.5. Before that, the pid may in theory have been reused.
        return os.pidfd_open(pid)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()
