"""Has the engine pause or kill a container."""

from contextlib import suppress

import docker

from observer.errors import ObserverError
from observer.sandboxes.docker import engine
from observer.sandboxes.docker.engine import ENGINE_ERRORS


class ContainerStopper:
    def __init__(self, host: str) -> None:
        self._host = host
        self._client: docker.APIClient | None = None
        with suppress(ObserverError):  # If the engine is away just now, the first stop connects.
            self._client = engine.connect(self._host)

    def stop(self, action: str, container_id: str) -> None:
        """Pauses or kills a container, and returns once the engine has done so."""
        client = self._client = self._client or engine.connect(self._host)
        try:
            if action == "pause":
                client.pause(container_id)
            else:
                client.kill(container_id)
        except ENGINE_ERRORS as error:
            if not (action == "pause" and is_paused(client, container_id)):  # Someone else may have paused it.
                cause = getattr(error, "explanation", None) or error
                raise ObserverError(f"the engine did not {action} the container: {cause}") from None


def is_paused(client: docker.APIClient, container_id: str) -> bool:
    try:
        return bool(client.inspect_container(container_id)["State"]["Paused"])
    except ENGINE_ERRORS:
        return False
