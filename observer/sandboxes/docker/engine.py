"""Reaching a Docker engine, or Podman's compatible socket."""

import os
import platform
import re
from pathlib import Path
from typing import cast

import docker
import docker.errors
import urllib3
from docker.transport import UnixHTTPAdapter

from observer.errors import ObserverError
from observer.sandboxes.docker.context import engine_host
from observer.text import printable

# The SDK lets through the errors of requests, which are OSErrors, and those of urllib3.
ENGINE_ERRORS: tuple[type[Exception], ...] = (docker.errors.DockerException, OSError, urllib3.exceptions.HTTPError)


def connect(host: str | None = None) -> docker.APIClient:
    host = host or engine_host()
    if not host.startswith("unix://"):
        raise ObserverError(
            f"cannot use the Docker engine at {host}: probes see only this machine; run the observer on the engine's "
            "machine, and set DOCKER_HOST to its unix:// socket (Docker-in-Docker can share that through a volume)"
        )
    try:
        client = docker.APIClient(host, version="auto", timeout=20, max_pool_size=32)
        kernel = str(client.version().get("KernelVersion") or "")
    except ENGINE_ERRORS:
        cause = "it does not answer" if os.path.exists(host.removeprefix("unix://")) else "there is no such socket"
        raise ObserverError(
            f"cannot reach the Docker engine at {host}: {cause}; start the engine, or set DOCKER_HOST (sudo drops it)"
        ) from None
    if _is_another_kernel(kernel):
        client.close()
        raise ObserverError(
            f"cannot observe the Docker engine at {host}: it runs on Linux {printable(kernel)} and this is Linux "
            f"{platform.release()}, so it is in a VM, as with Docker Desktop or Colima, or on another machine; "
            "run the observer and the benchmark there, or use an engine that runs on this kernel"
        )
    return client


def socket_of(client: docker.APIClient) -> Path:
    return Path(cast(UnixHTTPAdapter, client.get_adapter(client.base_url)).socket_path)


def _is_another_kernel(release: str) -> bool:
    """Docker writes a release such as 6.1-custom as 6.1.0-custom. An engine that names none is accepted."""
    ours = platform.release()
    return release[:1].isdigit() and release not in (ours, re.sub(r"^\d+\.\d+(?![\d.])", r"\g<0>.0", ours))
