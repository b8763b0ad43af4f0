"""Reads what a runtime says of a pod's container."""

import json
import os
from typing import Any

from observer.sandboxes.cri.v1 import cri_pb2 as cri
from observer.sandboxes.sandbox import Sandbox, first_phase, new_run_id
from observer.sandboxes.selector import NAMESPACE_LABEL
from observer.v1 import events_pb2 as pb

# A container has no labels of its own, so a pod's annotation such as `observer.role/db` sets a label for it.
_PER_CONTAINER = ("observer.phase", "observer.role")


def describe(container: cri.Container, pod: cri.Pod, facts: cri.ContainerStatusResponse) -> Sandbox:
    about, status, details = pod.metadata, facts.status, _details(facts)
    name = f"{about.namespace}/{about.name}/{container.metadata.name}"
    labels = {**pod.labels, NAMESPACE_LABEL: about.namespace}
    for key in _PER_CONTAINER:
        if value := pod.annotations.get(f"{key}/{container.metadata.name}"):
            labels[key] = value
    start = pb.RunStart(
        run_id=new_run_id(name),
        name=name,
        container_id=container.id,
        image=status.image.image,
        labels=labels,
        # The name includes the pod's uid, since a later pod may take the same name.
        trial=labels.get("observer.trial") or f"{about.namespace}_{about.name}_{about.uid}",
        phase=first_phase(labels),
        mounts=[
            pb.Mount(type="bind", source=mount.host_path, destination=mount.container_path, read_only=mount.readonly)
            for mount in sorted(status.mounts, key=lambda mount: mount.container_path)
        ],
        workdir=os.fsencode(details.get("runtimeSpec", {}).get("process", {}).get("cwd") or "/"),
    )
    limits = status.resources.linux
    environment = pb.Environment(
        image_digest=status.image_ref.rpartition("@")[2],
        # A handler can have any name, but its type gives away gVisor and Kata.
        runtime=" ".join(filter(None, (pod.runtime_handler, details.get("runtimeType")))),
        memory_limit_bytes=max(limits.memory_limit_in_bytes, 0),
        cpu_limit=max(limits.cpu_quota, 0) / (limits.cpu_period or 1e5),
    )
    return Sandbox(start, environment)


def _details(facts: cri.ContainerStatusResponse) -> dict[str, Any]:
    """The runtime's extra facts about a container, if they are a JSON object. The CRI does not define their form."""
    try:
        return {key: value for key, value in dict(json.loads(facts.info["info"])).items() if value}
    except (ValueError, TypeError):
        return {}
