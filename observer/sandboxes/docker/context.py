"""Which engine the user's `docker` command would call. Under sudo that is the invoking user's, not root's."""

import functools
import hashlib
import os
from pathlib import Path

from observer import disk
from observer.errors import ObserverError
from observer.inputs import TooLarge, parse_json, read_limited
from observer.sandboxes.invoker import invoker, rights_of

DEFAULT_HOST = "unix:///var/run/docker.sock"

_MAX_BYTES = 16 << 20


def engine_host() -> str:
    """The engine's address. The first call briefly takes the user's rights, so make it before any thread starts."""
    return os.environ.get("DOCKER_HOST") or _host_of_context()


@functools.cache  # The observer stays with its engine, even if the user turns to another context meanwhile.
def _host_of_context() -> str:
    user = invoker()
    home = (user and user.environment.get("HOME")) or os.path.expanduser("~")
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path(home, ".docker"))
    with rights_of(user):
        name = os.environ.get("DOCKER_CONTEXT") or _text_in(folder / "config.json", "currentContext") or "default"
        if name == "default":
            return DEFAULT_HOST
        digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
        if host := _text_in(folder / "contexts/meta" / digest / "meta.json", "Endpoints", "docker", "Host"):
            return host
    raise ObserverError(
        f"cannot use the Docker context {name[:100]!r}: {folder} does not say where its engine is; "
        "choose another with `docker context use`, or set DOCKER_HOST"
    )


def _text_in(path: Path, *keys: str) -> str:
    """The string under these keys of a JSON file. Like `docker`, this passes over a file that it cannot read."""
    try:
        with open(path, "rb", opener=disk.open_file) as file:
            value = parse_json(read_limited(file, _MAX_BYTES))
        for key in keys:
            value = value[key]
    except (OSError, TooLarge, ValueError, RecursionError, LookupError, TypeError):
        return ""
    return value if isinstance(value, str) else ""
