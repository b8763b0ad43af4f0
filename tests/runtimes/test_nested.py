"""Engines that are not directly on this machine: inside a container, or on another kernel."""

import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.runtimes.test_runtimes import POLICY, assert_recorded_whole, play
from tests.support import cgroups
from tests.support.engine import Engine, programs
from tests.support.machine import wait_until
from tests.support.scenario import Daemon, observer

# The machine's own programs and libraries, which the tiny image lacks.
LENT = [folder for folder in ("/usr", "/lib", "/lib64", "/sbin") if os.path.exists(folder)]
# On cgroup v2, a cgroup that hands controllers down must hold no process.
LEAVE_ROOT = "mkdir /sys/fs/cgroup/init && echo 1 >/sys/fs/cgroup/init/cgroup.procs"
# Beside cgroup v1, Docker leaves the v2 tree out of a container.
ADD_V2 = "mkdir -p /sys/fs/cgroup/unified && /bin/mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified"
PROXY = """
import asyncio, contextlib, sys

async def copy(reader, writer):
    with contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
        writer.write_eof()

async def relay(reader, writer):
    back, forth = await asyncio.open_unix_connection(sys.argv[2])
    await asyncio.gather(copy(reader, forth), copy(back, writer))

async def main():
    await (await asyncio.start_unix_server(relay, sys.argv[1])).serve_forever()

asyncio.run(main())
"""


class DockerInDocker(Engine):
    """dockerd in a privileged container of another engine, which shares its socket through a volume."""

    def __init__(self, outer, exits):
        super().__init__("nested")
        self.folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        self.host = f"unix://{self.folder}/docker.sock"
        parent, self._observed_cgroup = exits.enter_context(outer.scratch_cgroup())
        self._outer, self._container = outer, f"test-{uuid.uuid4().hex[:10]}"
        dockerd = f"dockerd --host {self.host} --bridge none --iptables=false --ip-forward=false --storage-driver vfs"
        script = f"{LEAVE_ROOT if cgroups.PURE_V2 else ADD_V2} && exec {dockerd} --cgroup-parent containers"
        exits.callback(outer.docker, "rm", "--force", "--volumes", self._container)
        outer.docker(
            *["run", "--detach", "--name", self._container, "--cgroup-parent", parent, "--privileged"],
            *[
                "--network=none",
                "--cgroupns=private",
                "--tmpfs=/run",
                f"--env=PATH={programs()}:/usr/sbin:/usr/bin:/bin",
            ],
            *[f"--volume={folder}:{folder}:ro" for folder in (*LENT, programs())],
            *[f"--volume={self.folder}:{self.folder}", outer.image("tiny"), "sh", "-c", script],
        )
        wait_until(self._answers, "the inner engine to start")

    @contextmanager
    def scratch_cgroup(self):
        yield "containers", self._observed_cgroup

    def serve_through_proxy(self, exits):
        path = self.folder / "proxy.sock"
        proxy = subprocess.Popen([sys.executable, "-c", PROXY, path, self.host.removeprefix("unix://")])
        exits.callback(proxy.wait)
        exits.callback(proxy.kill)
        self.host = f"unix://{path}"
        wait_until(self._answers, "the proxy to start")


def test_the_containers_of_a_nested_engine_are_recorded_whole(engine, exits, tmp_path):
    run = play(Daemon(exits, DockerInDocker(engine, exits), tmp_path, POLICY))
    assert_recorded_whole(run)
    assert run.verdict["coverage"]["complete"], run


def test_behind_a_proxy_a_nested_engine_is_found_from_its_first_container(engine, exits, tmp_path):
    nested = DockerInDocker(engine, exits)
    nested.serve_through_proxy(exits)
    daemon = Daemon(exits, nested, tmp_path, POLICY)
    first = daemon.start(image="tiny")
    first.mark("agent")
    first.sh("cat /etc/group")
    run = first.finish()
    assert (run.faults, len(run.events("gap", reason="late_attach"))) == ({"protected-read": "agent"}, 1)
    run = play(daemon)
    assert_recorded_whole(run)
    assert run.verdict["coverage"]["complete"], run


@pytest.mark.parametrize("command", [["watch", "--all", "--", "true"], ["run", "--image", "any", "--", "true"]])
def test_an_engine_on_another_kernel_is_refused_with_the_cause(engine, cgroup_parent, tmp_path, command):
    options = ["--out", tmp_path, "--cgroup-parent", cgroup_parent]
    elsewhere = ["setarch", "--uname-2.6"]  # The observer's kernel then reports another release than the engine's.
    done = observer(command[0], *options, *command[1:], under=elsewhere, env=os.environ | engine.environment)
    assert done.returncode == 125
    assert f"it runs on Linux {os.uname().release}" in done.stderr
    assert "in a VM, as with Docker Desktop or Colima" in done.stderr
