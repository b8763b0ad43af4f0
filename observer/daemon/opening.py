"""The events with which a recording begins."""

import hashlib
import os
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path

from observer import __version__
from observer.sandboxes.sandbox import Sandbox
from observer.secrets.text import redact_argv, redact_pairs
from observer.v1.events_pb2 import Environment, Event, RunStart


def opening(sandbox: Sandbox, own_paths: Iterable[Path], tools: list[bytes], time_ns: int) -> list[Event]:
    """A run's first events. `own_paths` are the observer's socket and the run's folder, on the host."""
    start = sandbox.start
    start.host = platform.node()
    start.observer_paths.extend(os.fsencode(seen) for path in own_paths for seen in _as_seen(start, path.resolve()))
    start.health_check[:] = redact_argv(list(start.health_check))
    redact_pairs(start.labels)
    return [Event(time_ns=time_ns, run_start=start), Event(time_ns=time_ns, environment=_environment(sandbox, tools))]


def _as_seen(start: RunStart, path: Path) -> Iterator[Path]:
    if not start.container_id:
        yield path
    for mount in start.mounts:
        if mount.type == "bind" and path.is_relative_to(source := Path(mount.source).resolve()):
            yield mount.destination / path.relative_to(source)


def _environment(sandbox: Sandbox, tools: list[bytes]) -> Environment:
    environment = Environment(kernel=platform.release(), architecture=platform.machine(), observer_version=__version__)
    environment.MergeFrom(sandbox.environment)
    digest = hashlib.sha256(environment.SerializeToString(deterministic=True))
    # The hash leaves out a mount's source, which differs with every trial. It has the tools only if there is no image,
    # since a short container's tools may be gone before they are listed.
    for mount in sandbox.start.mounts:
        digest.update(f"{mount.type} {mount.read_only} {mount.destination}\0".encode())
    if not environment.image_digest:
        digest.update(b"\0".join(tools))
    environment.hash = digest.hexdigest()
    environment.system_tools.extend(tools)
    return environment
