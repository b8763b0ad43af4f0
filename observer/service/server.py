"""Runs the service on a thread of its own."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from observer.client.transport import DEFAULT_SOCKET, MAX_MESSAGE_BYTES, Address, quieten_grpc, read_pem
from observer.errors import ObserverError
from observer.policy import Policy
from observer.service import sockets
from observer.service.api import Api, Sandboxes
from observer.service.forwarder import forwarding
from observer.service.news import News
from observer.service.options import ServiceOptions
from observer.service.receiver import Receiver
from observer.service.relay import relaying
from observer.store import Retention, RunStore, apply_retention, recover
from observer.v1.delivery_pb2_grpc import add_DeliveryServiceServicer_to_server
from observer.v1.service_pb2_grpc import add_ObserverServiceServicer_to_server

log = structlog.get_logger()

_GRPC_OPTIONS = (
    # Otherwise a second server would silently share the port.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Keepalives detect peers whose host has vanished. Peers may send them too.
    ("grpc.keepalive_time_ms", 300_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
)
# Most of these threads only wait for the engine, or for a container that is starting.
_THREADS = 64
_GRACE_SECONDS = 2
_CHORE_SECONDS = 30
_RETRY_SECONDS = 2


@dataclass(frozen=True)
class Server:
    socket: Path
    port: int | None
    """The TCP port, with `listen`."""


@contextlib.contextmanager
def serve(store: RunStore, sandboxes: Sandboxes, options: ServiceOptions, *, lasting: bool = False) -> Iterator[Server]:
    """Serves a daemon's runs, forwards them and applies retention. Finish every run before the block ends.

    A `lasting` server, such as `observer daemon`, has the usual socket by default, and lists the folder's earlier runs
    too. Any other server has a temporary socket.
    """
    path = options.socket or (DEFAULT_SOCKET if lasting else None)
    store.lists_earlier_runs = lasting
    with (
        sockets.listening(path, store.root.owner, options.group) as (listener, path),
        _in_background(_serving(store, sandboxes, None, options, listener)) as port,
    ):
        yield Server(path, port)


@contextlib.contextmanager
def serve_evaluator(store: RunStore, policy: Policy | None, options: ServiceOptions) -> Iterator[Server]:
    """Takes runs from daemons, and serves them."""
    usual = store.path / ".evaluator" / DEFAULT_SOCKET.name
    listening = sockets.listening(options.socket or usual, store.root.owner, options.group, usual)
    with listening as (listener, path), options.telemetry.of(store):
        store.lists_earlier_runs = True
        recover(store, close=False)
        with _in_background(_serving(store, None, policy, options, listener)) as port:
            yield Server(path, port)


@contextlib.asynccontextmanager
async def _serving(
    store: RunStore,
    sandboxes: Sandboxes | None,
    policy: Policy | None,
    options: ServiceOptions,
    listener: socket.socket,
) -> AsyncIterator[int | None]:
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(store.flush)
        news, threads = News(), ThreadPoolExecutor(_THREADS, "api")
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        stack.enter_context(store.listening(news.announce))
        server = grpc.aio.server(options=_GRPC_OPTIONS)
        add_ObserverServiceServicer_to_server(Api(store, sandboxes, news, threads), server)  # type: ignore[arg-type]
        names = ["observer.v1.ObserverService"]
        chores: list[tuple[Callable[[], None], float]] = [(store.retry, _RETRY_SECONDS)]
        if sandboxes is None:
            receiver = Receiver(store, policy, threads)
            add_DeliveryServiceServicer_to_server(receiver, server)  # type: ignore[arg-type]
            names.append("observer.v1.DeliveryService")
            chores.append((receiver.evict_idle_runs, _CHORE_SECONDS))
            if options.give_up_after:
                chores.append((partial(receiver.close_silent_runs, options.give_up_after), _RETRY_SECONDS))
        if options.retention != Retention():
            tidy = partial(apply_retention, store, options.retention, keep_undelivered=bool(options.forward))
            chores.append((tidy, _CHORE_SECONDS))
        checks = await _add_standard_services(server, names)
        port = _add_port(server, options)
        with sockets.temporary_folder() as folder:
            server.add_insecure_port(f"unix:{folder}/grpc")
            await server.start()
            stack.push_async_callback(server.stop, None)
            hidden = stack.enter_context(sockets.hide(folder / "grpc"))
        if options.forward:
            await stack.enter_async_context(forwarding(store, Address(options.forward, options.tls), news))
        confined = sandboxes.contains if sandboxes else None
        await stack.enter_async_context(relaying(listener, hidden, confined))
        for chore, seconds in chores:
            stack.callback(asyncio.create_task(_repeat(chore, seconds)).cancel)
        yield port
        await checks.enter_graceful_shutdown()
        news.close()
        await server.stop(_GRACE_SECONDS)


async def _add_standard_services(server: grpc.aio.Server, names: list[str]) -> health.aio.HealthServicer:
    checks = health.aio.HealthServicer()
    for name in ("", *names):
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return checks


def _add_port(server: grpc.aio.Server, options: ServiceOptions) -> int | None:
    if options.listen is None:
        return None
    try:
        if options.insecure_loopback or options.tls is None:
            return server.add_insecure_port(options.listen)
        ca, key, cert = read_pem(options.tls)
        return server.add_secure_port(options.listen, grpc.ssl_server_credentials([(key, cert)], ca, True))
    except RuntimeError:
        raise ObserverError(
            f"cannot listen on {options.listen}: the port is taken, or the address is not this host's; "
            "choose another --listen"
        ) from None


async def _repeat(chore: Callable[[], None], seconds: float) -> None:
    """Runs a chore at intervals. A failure is logged and does not stop this, since its cause may pass."""
    while True:
        try:
            await asyncio.to_thread(chore)
        except (OSError, ObserverError) as error:
            log.error("cannot tidy the folder of runs", cause=str(error))
        except Exception:
            log.exception("cannot tidy the folder of runs")
        await asyncio.sleep(seconds)


@contextlib.contextmanager
def _in_background(service: contextlib.AbstractAsyncContextManager[int | None]) -> Iterator[int | None]:
    """Holds `service` open in an event loop on another thread."""
    started: Future[int | None] = Future()
    stop: Future[None] = Future()

    async def hold() -> None:
        try:
            async with service as value:
                started.set_result(value)
                await asyncio.wrap_future(stop)
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    quieten_grpc()
    thread = threading.Thread(target=asyncio.run, args=(hold(),), name="service", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set_result(None)
        thread.join()
