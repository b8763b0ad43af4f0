"""Other engines and runtimes than Docker with runc. Each starts in a few seconds, for the test that needs it."""

import shutil
import subprocess
from pathlib import Path

from tests.support import cgroups, debian
from tests.support.engine import Engine, isolated
from tests.support.machine import HOME, cached


def _fetch_runtimes(folder):
    """Debian 13's crun, with the libraries that it needs on Debian 12, and gVisor."""
    libraries = HOME / "cache/runtimes/lib"
    with debian.unpacked("trixie", "crun", "runsc") as root:
        shutil.move(next(root.glob("usr/lib/*-linux-gnu")), folder / "lib")
        shutil.move(root / "usr/bin/crun", folder)
        shutil.move(root / "usr/bin/runsc", folder)
    loader = libraries / next(folder.glob("lib/ld-linux*")).name
    patch = ["patchelf", "--set-interpreter", loader, "--force-rpath", "--set-rpath", libraries, folder / "crun"]
    subprocess.run(patch, check=True)


def runtimes():
    return cached("runtimes", _fetch_runtimes)


def _traced_crun(folder):
    """crun starts a container inside its cgroup, with CLONE_INTO_CGROUP. strace bears witness in `folder/clones`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "clones").write_text("")
    strace = f"strace -qq -A -o {folder}/clones -e trace=clone3 -e signal=none"
    (folder / "crun").write_text(f'#!/bin/sh\nXDG_RUNTIME_DIR={folder}/run exec {strace} {runtimes()}/crun "$@"\n')
    (folder / "crun").chmod(0o755)
    return folder / "crun"


def _docker_with(name, path, *arguments):
    runtime = {"path": str(path), "runtimeArgs": arguments}
    return Engine(name, settings={"default-runtime": name, "runtimes": {name: runtime}})


def docker_with_crun():
    """Needs pure cgroup v2."""
    return _docker_with("crun", _traced_crun(HOME / "crun"))


def docker_with_gvisor():
    return _docker_with("runsc", runtimes() / "runsc", "--network=none")


class Podman(Engine):
    """Podman's Docker-compatible service, with crun unless `runtime` is the path of another."""

    SERVERS = ("podman",)

    def __init__(self, name="podman", runtime=None):
        super().__init__(name)
        self._runtime = ["--runtime", runtime] if runtime else []
        if not cgroups.PURE_V2:
            self._docker_parent = "/"

    def _isolation(self):
        # No option moves Podman's locks and caches, so it gets empty folders in their place.
        Path("/var/lib/containers").mkdir(exist_ok=True)
        mounts = [f"mount -t tmpfs tmpfs {path}" for path in ("/dev/shm", "/var/lib/containers")]
        # It asks dpkg for its helpers' versions, which takes a minute in a guest.
        mounts.append("mount --bind /bin/false /usr/bin/dpkg")
        if cgroups.PURE_V2:
            return isolated(*mounts, namespaces=["--mount"])
        # crun refuses v1 beside v2, and turns on controllers from the root down. Its root is our own v2 cgroup.
        root = cgroups.V2_ROOT / self.cgroup_parent
        mounts.append(f"mount --bind {root} {cgroups.MOUNTS}")
        return [*cgroups.entering(root), *isolated(*mounts, namespaces=["--mount", "--cgroup"])]

    def _launch(self):
        folder = self.folder
        (folder / "containers.conf").write_text(f"""
            [containers]
            default_ulimits = []
            pids_limit = 0
            [network]
            network_config_dir = "{folder}/networks"
            [engine]
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            runtime = "crun"
            tmp_dir = "{folder}/run/tmp"
            [engine.runtimes]
            crun = ["{_traced_crun(folder)}"]
        """)
        storage = ["--root", folder / "data", "--runroot", folder / "run/storage"]
        command = ["podman", *storage, *self._runtime, "system", "service", "--time=0", self.host]
        self._spawn(
            [*self._isolation(), "env", f"CONTAINERS_CONF={folder}/containers.conf"], command, ready=self._answers
        )
