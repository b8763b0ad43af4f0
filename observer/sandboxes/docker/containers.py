"""Reads what an engine says of a container."""

import os
from collections.abc import Mapping
from typing import Any

from observer.sandboxes.sandbox import Sandbox, first_phase, new_run_id
from observer.v1 import events_pb2 as pb

Facts = Mapping[str, Any]


def own_labels(labels: Mapping[str, str], image_labels: Mapping[str, str]) -> dict[str, str]:
    """The labels without those that came from the image, which must not choose its own phase or trial."""
    # An image that Compose built names its project, which says nothing of a container that Compose did not start.
    prefixes = ("observer.", *["com.docker.compose."] * ("com.docker.compose.container-number" not in labels))
    return {
        key: value for key, value in labels.items() if not (key.startswith(prefixes) and image_labels.get(key) == value)
    }


def facts_from_event(actor: Facts) -> Facts:
    """What is left to know of a container that was removed before it could be inspected."""
    labels = dict(actor.get("Attributes") or {})
    name, image = labels.pop("name", ""), labels.pop("image", "")
    return {"Id": actor["ID"], "Name": name, "Image": image, "Config": {"Image": image, "Labels": labels}}


def describe(container: Facts, image: Facts) -> Sandbox:
    """Builds a sandbox from the engine's inspection of a container and of its image."""
    config, host = container["Config"], container.get("HostConfig") or {}
    name = container["Name"].removeprefix("/")
    labels = own_labels(config.get("Labels") or {}, (image.get("Config") or {}).get("Labels") or {})
    start = pb.RunStart(
        run_id=new_run_id(name),
        name=name,
        container_id=container["Id"],
        image=config["Image"],
        labels=labels,
        trial=labels.get("observer.trial") or labels.get("com.docker.compose.project"),
        phase=first_phase(labels),
        health_check=_health_check(config),
        mounts=_mounts(container),
        workdir=os.fsencode(config.get("WorkingDir") or "/"),
    )
    network = host.get("NetworkMode", "")
    environment = pb.Environment(
        image_digest=image.get("Id", ""),
        runtime=host.get("Runtime", ""),
        memory_limit_bytes=max(host.get("Memory") or 0, 0),
        cpu_limit=(host.get("NanoCpus") or 0) / 1e9
        or max(host.get("CpuQuota") or 0, 0) / (host.get("CpuPeriod") or 1e5),
        process_limit=max(host.get("PidsLimit") or 0, 0),
        network=network if network in ("", "none", "host") else "bridge",
    )
    lower = ((container.get("GraphDriver") or {}).get("Data") or {}).get("LowerDir") or ""
    return Sandbox(start, environment, layers=tuple(os.fsencode(folder) for folder in lower.split(":") if folder))


def _health_check(config: Facts) -> list[bytes]:
    kind, *command = (config.get("Healthcheck") or {}).get("Test") or ["NONE"]
    shell = (config.get("Shell") or ["/bin/sh", "-c"]) if kind == "CMD-SHELL" else []
    return [os.fsencode(word) for word in (*shell, *command)]


def _mounts(container: Facts) -> list[pb.Mount]:
    mounts = {
        place: pb.Mount(type="tmpfs", destination=place)
        for place in (container.get("HostConfig") or {}).get("Tmpfs") or ()
    }
    for mount in container.get("Mounts") or ():
        mounts[mount["Destination"]] = pb.Mount(
            type=mount.get("Type"),
            source=mount.get("Name") or mount.get("Source"),
            destination=mount["Destination"],
            read_only=not mount.get("RW", True),
        )
    return [mounts[place] for place in sorted(mounts)]
