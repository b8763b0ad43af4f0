"""A Kubernetes node with no kubelet: a private containerd that serves CRI, and the calls that a kubelet would make.

A real kubelet would change kernel settings. Pods share the containerd's network namespace, which has only loopback.
"""

import functools
import hashlib
import io
import json
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, json_format, message_factory

from tests.support import debian
from tests.support.engine import IMAGES, Engine, isolated
from tests.support.machine import PATIENCE, cached, wait_until

TINY = "example.org/tiny:1"


@functools.cache
def _messages():
    source = Path(__file__).with_name("kubelet.proto")
    build = [Path(sys.executable).with_name("buf"), "build", source, "--as-file-descriptor-set", "--output=-"]
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(build)).file)


def _fetch_ctr(folder):
    with debian.unpacked("trixie", "containerd") as root:
        shutil.move(root / "usr/bin/ctr", folder)


def ctr():
    return cached("ctr", _fetch_ctr) / "ctr"


def _write_tiny_image(path):
    """As `docker save` would. Its command waits, so that it also serves as the pause image."""
    with tempfile.TemporaryDirectory() as root:
        subprocess.run([IMAGES / "tiny/populate", root], check=True)
        layer = subprocess.check_output(["tar", "-C", root, "-c", "."])
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {
            "Env": ["PATH=/bin"],
            "Cmd": ["sleep", "inf"],
            "WorkingDir": "/workspace",
            "Labels": {"observer.phase": "verify"},
        },
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [TINY], "Layers": ["layer.tar"]}]
    files = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(path, "w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


class Node(Engine):
    """Has its own socket, folders, network and mount namespaces, and cgroup."""

    SERVERS = ("containerd",)

    def __init__(self, name="node"):
        super().__init__(name)
        self.socket = self.folder / "containerd.sock"

    def call(self, name, reply="Created", service="RuntimeService", **fields):
        request = json_format.ParseDict(fields, _messages()[name]())
        with grpc.insecure_channel(f"unix:{self.socket}", [("grpc.use_local_subchannel_pool", 1)]) as channel:
            method = channel.unary_unary(f"/runtime.v1.{service}/{name}")
            return _messages()[reply].FromString(method(request.SerializeToString(), timeout=PATIENCE))

    def load(self, archive, image):
        command = [ctr(), "--address", self.socket, "--namespace", "k8s.io", "images", "import", archive]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wait_until(lambda: self.call("ImageStatus", "Listed", "ImageService", image={"image": image}).items, image)

    @contextmanager
    def pod(self, cgroup_parent, name, namespace="benchmarks", *, host_pid=False, handler="", **config):
        namespaces = {"network": "NODE", "pid": "NODE" if host_pid else "CONTAINER"}
        uid = str(uuid.uuid4())
        config |= {
            "metadata": {"name": name, "namespace": namespace, "uid": uid},
            "log_directory": str(self.folder / "logs" / uid),
            "linux": {"cgroup_parent": cgroup_parent, "security_context": {"namespace_options": namespaces}},
        }
        pod = Pod(self, self.call("RunPodSandbox", config=config, runtime_handler=handler).id, config)
        try:
            yield pod
        finally:
            pod.remove()

    def restart(self):
        """Pods live on meanwhile."""
        self._end_containerd()
        self._launch_containerd()

    def stop(self):
        if self._process("containerd"):
            for pod in self.call("ListPodSandbox", "Listed").items:
                self.call("RemovePodSandbox", id=pod.id)
            self._end_containerd()
        super().stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _end_containerd(self):
        self._process("containerd").terminate()
        wait_until(lambda: not self._process("containerd"), "containerd to stop")

    def _launch(self):
        folder = self.folder
        runtime = f'runtime_type = "io.containerd.runc.v2"\noptions = {{Root = "{folder}/run/runc"}}'
        (folder / "containerd.toml").write_text(f"""
            version = 2
            root = "{folder}/containerd"
            state = "{folder}/run/containerd"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [grpc]
            address = "{self.socket}"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{TINY}"
            restrict_oom_score_adj = true
            cni = {{conf_dir = "{folder}/cni", bin_dir = "{folder}/cni"}}
            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            {runtime}
            # Only its name says that it has a kernel of its own.
            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.kata]
            {runtime}
        """)
        self._launch_containerd()
        _write_tiny_image(folder / "tiny.tar")
        self.load(folder / "tiny.tar", TINY)

    def _launch_containerd(self):
        prefix = isolated("mount --make-rshared /", namespaces=["--mount"])
        self._spawn(prefix, ["containerd", "--config", self.folder / "containerd.toml"], ready=self._answers)

    def _answers(self):
        with suppress(grpc.RpcError):
            return self.call("ListPodSandbox", "Listed") is not None
        return False


class Pod:
    def __init__(self, node, pod_id, config):
        self._node, self.id, self._config = node, pod_id, config
        self.trial = "{namespace}_{name}_{uid}".format(**config["metadata"])

    def start(self, name, script=None, *, image=TINY, security=(), resources=None, **config):
        """Starts a container, and returns its id. With no script it runs the image's command."""
        security = dict(security) | self._config["linux"]["security_context"]
        config |= {
            "metadata": {"name": name},
            "image": {"image": image},
            "command": ["sh", "-c", script] if script else [],
            "log_path": f"{name}.log",
            "linux": {"security_context": security, "resources": resources or {}},
        }
        Path(self._config["log_directory"]).mkdir(parents=True, exist_ok=True)
        created = self._node.call("CreateContainer", pod_sandbox_id=self.id, config=config, sandbox_config=self._config)
        self._node.call("StartContainer", id=created.id)
        return created.id

    def exec(self, container, *argv):
        done = self._node.call("ExecSync", "Executed", id=container, cmd=list(argv))
        assert done.exit_code == 0, done.stderr.decode()
        return done.stdout.decode()

    def log(self, name):
        return Path(self._config["log_directory"], f"{name}.log").read_text()

    def remove(self):
        self._node.call("RemovePodSandbox", id=self.id)
