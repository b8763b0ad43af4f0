"""Engines as their packages set them up under systemd. These change the machine, so they run only in a guest."""

import os
import pwd
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.engine import Engine
from tests.support.guest_systems import USER
from tests.support.machine import IN_GUEST
from tests.support.scenario import Daemon

USER_RUNTIME = "/run/user/1000"
# What udev, Docker's own packages and a login would do.
_PREPARE_FOR_ROOTLESS = """
    modprobe tun; chmod 666 /dev/net/tun
    ln -sf /usr/share/docker.io/contrib/dockerd-rootless*.sh /usr/bin/
    systemctl start user@1000
"""


@dataclass(frozen=True)
class SetUp:
    start: str
    stop: str
    socket: str
    cgroup: str
    """A pattern for the cgroup of a container's processes."""
    rootless: bool = False


SET_UPS = {
    "docker": SetUp(
        start="systemctl start docker",
        stop="systemctl stop docker.socket docker containerd",
        socket="/run/docker.sock",
        cgroup="/system.slice/docker-*.scope",
    ),
    "rootless-docker": SetUp(
        start="dockerd-rootless-setuptool.sh install --force",
        stop="systemctl --user stop docker",
        socket=f"{USER_RUNTIME}/docker.sock",
        cgroup="/user.slice/*/user@1000.service/user.slice/docker-*.scope",
        rootless=True,
    ),
    "podman": SetUp(
        start="systemctl start podman.socket",
        stop="systemctl stop podman.socket podman",
        socket="/run/podman/podman.sock",
        cgroup="/machine.slice/libpod-*.scope/container",
    ),
    "rootless-podman": SetUp(
        # pasta, the usual network, needs a route to the outside.
        start="""
            mkdir -p ~/.config/containers
            printf '[network]\\ndefault_rootless_network_cmd = "slirp4netns"\\n' >~/.config/containers/containers.conf
            systemctl --user start podman.socket
        """,
        stop="systemctl --user stop podman.socket podman",
        socket=f"{USER_RUNTIME}/podman/podman.sock",
        cgroup="/user.slice/*/user@1000.service/user.slice/libpod-*.scope/container",
        rootless=True,
    ),
}


def through_sudo():
    """The variables by which the observer knows who ran sudo."""
    user = pwd.getpwnam(USER)
    return {"SUDO_UID": str(user.pw_uid), "SUDO_GID": str(user.pw_gid), "SUDO_USER": USER}


class SystemEngine(Engine):
    def __init__(self, name):
        assert IN_GUEST
        super().__init__(name)
        self.set_up = SET_UPS[name]
        self.host = f"unix://{self.set_up.socket}"

    @property
    def environment(self):
        return {"DOCKER_HOST": self.host}

    def start(self):
        if self.set_up.rootless:
            subprocess.run(["sh", "-ec", _PREPARE_FOR_ROOTLESS], check=True)
        self._as_owner(self.set_up.start)

    def stop(self):
        self._as_owner(self.set_up.stop)

    @contextmanager
    def scratch_cgroup(self):
        yield None, None

    def _as_owner(self, script):
        environment = ["env", "-i", f"PATH={os.environ['PATH']}"]
        if self.set_up.rootless:
            session = [f"HOME=/home/{USER}", f"USER={USER}", f"XDG_RUNTIME_DIR={USER_RUNTIME}"]
            environment = ["runuser", "-u", USER, "--", *environment, *session]
        subprocess.run([*environment, "sh", "-ec", script], cwd="/", check=True)


class WholeMachineDaemon(Daemon):
    """As users run it, with no --cgroup-parent for the observer or for the engine."""

    @property
    def options(self):
        return ["--policy", self.policy, "--out", self.out]

    def docker_run(self, **options):
        return [word for word in super().docker_run(**options) if word not in ("--cgroup-parent", None)]
