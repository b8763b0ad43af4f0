"""The three calls that the observer makes to a container runtime. All only read."""

import os
from pathlib import Path
from typing import TypeVar

import grpc
from google.protobuf.message import Message

from observer.client.transport import Address, quieten_grpc
from observer.errors import InputError, ObserverError
from observer.sandboxes.cri.v1 import cri_pb2 as cri

Response = TypeVar("Response", bound=Message)

_CALL_SECONDS = 20


class Runtime:
    """A client of the runtime. Its calls raise grpc.RpcError."""

    def __init__(self, socket: Path) -> None:
        self.socket = socket.absolute()
        self._channel = Address(self.socket, None).channel()

    def containers(self, id_prefix: str = "") -> list[cri.Container]:
        request = cri.ListContainersRequest(filter=cri.IdFilter(id=id_prefix))
        return list(self._call("ListContainers", request, cri.ListContainersResponse).containers)

    def status(self, container_id: str) -> cri.ContainerStatusResponse:
        request = cri.ContainerStatusRequest(container_id=container_id, verbose=True)
        return self._call("ContainerStatus", request, cri.ContainerStatusResponse)

    def pod(self, pod_id: str) -> cri.Pod:
        request = cri.PodSandboxStatusRequest(pod_sandbox_id=pod_id)
        return self._call("PodSandboxStatus", request, cri.PodSandboxStatusResponse).status

    def _call(self, name: str, request: Message, response: type[Response]) -> Response:
        method = f"/runtime.v1.RuntimeService/{name}"
        call = self._channel.unary_unary(method, type(request).SerializeToString, response.FromString)
        return call(request, timeout=_CALL_SECONDS)


def connect(address: str) -> Runtime:
    """Takes a path, or unix://PATH as the kubelet does."""
    if "://" in (path := address.removeprefix("unix://")):
        raise InputError(f"--cri {address} is not a Unix socket; give a path, such as /run/containerd/containerd.sock")
    quieten_grpc()
    runtime = Runtime(Path(path))
    try:
        runtime.containers()
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            cause = "it does not serve CRI v1; enable containerd's CRI plugin, or drop --cri to use Docker"
        else:
            found = "it does not answer" if os.path.exists(path) else "there is no such socket"
            cause = f"{found}; give --cri the kubelet's containerRuntimeEndpoint"
        raise ObserverError(f"cannot use the container runtime at {path}: {cause}") from None
    return runtime
