"""Reaching a Docker engine, or Podman's compatible socket."""

import os

import docker
import docker.context
import docker.context.config
import docker.errors
import urllib3

from observer.errors import ObserverError

DEFAULT_HOST = "unix:///var/run/docker.sock"

# The SDK lets through the errors of requests, which are OSErrors, and those of urllib3.
ENGINE_ERRORS: tuple[type[Exception], ...] = (docker.errors.DockerException, OSError, urllib3.exceptions.HTTPError)


def _host() -> str:
    """As the docker command chooses it. The SDK alone would ignore the active context."""
    if host := os.environ.get("DOCKER_HOST"):
        return host
    name = os.environ.get("DOCKER_CONTEXT") or docker.context.config.get_current_context_name()
    context = docker.context.ContextAPI.get_context(name)
    return context.Host if context and context.Host and name != "default" else DEFAULT_HOST


def connect() -> docker.APIClient:
    host = _host()
    if not host.startswith("unix://"):
        raise ObserverError(
            f"cannot use the Docker engine at {host}: probes see only this machine; set DOCKER_HOST to a unix:// socket"
        )
    try:
        return docker.APIClient(host, version="auto", timeout=20, max_pool_size=32)
    except ENGINE_ERRORS:
        cause = "it does not answer" if os.path.exists(host.removeprefix("unix://")) else "there is no such socket"
        raise ObserverError(
            f"cannot reach the Docker engine at {host}: {cause}; start the engine, or set DOCKER_HOST (sudo drops it)"
        ) from None
