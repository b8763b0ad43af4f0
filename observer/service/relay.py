"""Keeps sandboxes from calling the daemon.

gRPC does not tell who is at the other end of a Unix socket. So connections are accepted here, and those from
outside every sandbox are relayed to a gRPC socket that has no name.
"""

import asyncio
import contextlib
import select
import socket
from collections.abc import AsyncIterator, Callable

import structlog

from observer.linux.calls import pidfd_open
from observer.linux.peers import peer_of
from observer.store.folder import Descriptor

log = structlog.get_logger()

Confined = Callable[[int], bool]

_SO_PEERPIDFD = 77
_RETRY_SECONDS = 0.1
_LINGER_SECONDS = 0.5


@contextlib.asynccontextmanager
async def relaying(listener: socket.socket, target: Descriptor, confined: Confined | None) -> AsyncIterator[None]:
    """Relays from `listener` to the socket open as `target`, unless the peer's pid is `confined`."""
    loop = asyncio.get_running_loop()
    connections: set[asyncio.Task[None]] = set()
    warned = False

    async def admitted(outer: socket.socket) -> bool:
        nonlocal warned
        try:
            if confined is None or await asyncio.to_thread(_admits, outer, confined):
                return True
        except Exception:
            log.exception("cannot tell whether a caller is in a sandbox")
        if not warned:
            warned = True
            log.warning("refused a connection from a sandbox, or from a process that had already exited")
        return False

    async def relay(outer: socket.socket) -> None:
        with contextlib.suppress(OSError), outer, socket.socket(socket.AF_UNIX) as inner:
            inner.setblocking(False)
            await loop.sock_connect(inner, f"/proc/self/fd/{target.fd}")
            await asyncio.gather(_copy(outer, inner), _copy(inner, outer))

    async def accept() -> None:
        # Accept one connection at a time, so that a flood from a sandbox waits in the kernel and uses no descriptors.
        while True:
            try:
                outer, _ = await loop.sock_accept(listener)
            except OSError:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            with contextlib.ExitStack() as refused:
                refused.enter_context(outer)
                if await admitted(outer):
                    refused.pop_all()
                    connections.add(task := asyncio.create_task(relay(outer)))
                    task.add_done_callback(connections.discard)

    listener.setblocking(False)
    acceptor = asyncio.create_task(accept())
    try:
        yield
    finally:
        acceptor.cancel()
        if connections:
            # The last bytes of a stream may still be on their way out.
            await asyncio.wait(connections, timeout=_LINGER_SECONDS)


def _admits(connection: socket.socket, confined: Confined) -> bool:
    pid = peer_of(connection).pid
    if pid == 0:  # The peer is outside this PID namespace.
        return not confined(pid)
    # A sandboxed process could connect, pass the connection on and exit, so a peer that has exited is refused.
    with contextlib.suppress(OSError), Descriptor(_peer_pidfd(connection, pid)) as peer:
        exited = select.poll()
        exited.register(peer.fd, select.POLLIN)
        return not confined(pid) and not exited.poll(0)
    return False


def _peer_pidfd(connection: socket.socket, pid: int) -> int:
    try:
        return connection.getsockopt(socket.SOL_SOCKET, _SO_PEERPIDFD)
    except OSError:  # The option came with Linux 6.5. Before that, the pid may in theory have been reused.
        return pidfd_open(pid)


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    """Copies one direction of a connection, and then shuts only that direction, since the other may still have data."""
    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError):
        while data := await loop.sock_recv(source, 1 << 16):
            await loop.sock_sendall(sink, data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
