"""Finds out which runtime really runs a container, since an engine may know gVisor or Kata under any name."""

import os
from contextlib import suppress

import docker

from observer.sandboxes.docker.engine import ENGINE_ERRORS

_PODMANS_NAME_FOR_ANY = "oci"


class Runtimes:
    def __init__(self, client: docker.APIClient) -> None:
        self._client = client
        self._programs = {"runc": "runc", "crun": "crun"}
        """The name of each runtime's program, by the name that the engine gives that runtime."""

    def describe(self, container_id: str, name: str) -> str:
        """The runtime's name and, if that differs, its program's. What the engine does not tell is left out."""
        if name == _PODMANS_NAME_FOR_ANY:
            name = self._ask_libpod(container_id) or name
        if name.startswith("/"):
            return _program_at(name)
        if name and name not in self._programs:
            with suppress(*ENGINE_ERRORS):
                runtime = (self._client.info().get("Runtimes") or {}).get(name) or {}
                self._programs[name] = _program_at(runtime.get("path") or name)
        program = self._programs.get(name, name)
        return name if program == name else f"{name} {program}"

    def _ask_libpod(self, container_id: str) -> str:
        """Podman serves its own API on the same socket."""
        url = f"{self._client.base_url}/v4.0.0/libpod/containers/{container_id}/json"
        with suppress(*ENGINE_ERRORS):
            return str(self._client.get(url, timeout=self._client.timeout).json().get("OCIRuntime") or "")
        return ""


def _program_at(path: str) -> str:
    return os.path.basename(os.path.realpath(path) if os.path.isabs(path) else path)
