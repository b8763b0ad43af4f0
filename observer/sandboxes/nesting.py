"""Finds the containers that hold an engine, as under Docker-in-Docker or kind."""

import re
import socket
from pathlib import Path

from observer.linux.peers import peer_of
from observer.sandboxes import cgroups

_CONTAINER_ID = re.compile(r"([0-9a-f]{64})(\.scope)?\Z")


def cgroup_of_server(path: Path) -> Path | None:
    """The cgroup of the process that listens on a Unix socket. None if that is outside our PID namespace."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            connection.connect(str(path))
            pid = peer_of(connection).pid
        return cgroups.of_process(pid) if pid else None
    except OSError:
        return None


def containers_around(cgroup: Path, top: Path) -> dict[str, Path]:
    """By their ids, the cgroups of the containers below `top` that are this cgroup or hold it."""
    below_top = (each for each in (cgroup, *cgroup.parents) if top in each.parents)
    return {found[1]: each for each in below_top if (found := _CONTAINER_ID.search(each.name))}
