"""A private Docker engine, with its own network namespace, data folder, socket and cgroup.

Test runs share one, and the last to leave stops it unless a developer keeps it:

    eval "$(python -m tests.support.engine up)"
    python -m tests.support.engine down
"""

import fcntl
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import cgroups, debian
from tests.support.machine import CHECKOUT, HOME, IN_GUEST, PATIENCE, cached, lock, wait_until

IMAGES = CHECKOUT / "sandbox_images"
PROGRAMS = ("mmdebstrap", "runc", "iptables", "ip", "unshare", "nsenter", "busybox")


def fetch_programs(folder, architecture=None):
    # Debian 12's engine is too old for Inspect AI and has no Compose v2. These binaries need only glibc 2.34.
    packages = ("docker.io", "docker-cli", "docker-compose", "docker-buildx")
    with debian.unpacked("trixie", *packages, architecture=architecture) as root:
        for name in ("containerd", "containerd-shim-runc-v2", "docker", "docker-proxy", "dockerd"):
            shutil.move(next(root.glob(f"usr/*bin/{name}")), folder)
        shutil.move(root / "usr/bin/tini-static", folder / "docker-init")
        shutil.move(root / "usr/libexec/docker/cli-plugins", folder)


def programs():
    return cached("docker", fetch_programs)


def isolated(*commands, namespaces=()):
    """A command prefix that enters a new network namespace, and others, and runs these shell commands there."""
    script = " && ".join([*commands, "ip link set lo up", 'exec "$@"'])
    return ["unshare", "--net", *namespaces, "sh", "-c", script, "sh"]


class Engine:
    """One dockerd and its containerd. `settings` go into daemon.json."""

    SERVERS = ("dockerd", "containerd")

    def __init__(self, name="engine", *, settings=None):
        self.name = name
        self.folder = HOME / name
        self.host = f"unix://{self.folder}/docker.sock"
        # A guest's kernel has no modules for bridges or firewalls.
        self._settings = ({"bridge": "none", "iptables": False} if IN_GUEST else {}) | (settings or {})
        self._cgroup = f"observer-tests-{name}"
        # Under cgroup v1 a relative name nests below the caller, whose limits then hold for containers too.
        self._docker_parent = f"/{self._cgroup}" if cgroups.PURE_V2 else self._cgroup

    @property
    def environment(self):
        return {
            "PATH": f"{programs()}:{os.environ['PATH']}",
            "DOCKER_HOST": self.host,
            "DOCKER_CONFIG": str(self.folder / "client"),
        }

    @property
    def cgroup_parent(self):
        """The observer's --cgroup-parent for every container of this engine."""
        return str(self._cgroup_folders()[-1].relative_to(cgroups.V2_ROOT))

    def docker(self, *arguments, check=True, **options):
        """Runs the client, and returns what it printed."""
        options = {"capture_output": True, "text": True, "timeout": PATIENCE, **options}
        done = subprocess.run(["docker", *map(str, arguments)], env=os.environ | self.environment, **options)
        assert not (check and done.returncode), f"{shlex.join(done.args)}: {done.stderr}"
        return done.stdout.strip()

    def image(self, name="developer"):
        """The tag of an image of sandbox_images/, which is built again whenever its recipe changes."""
        recipe = b"".join(path.read_bytes() for path in [IMAGES / "build", *sorted((IMAGES / name).iterdir())])
        tag = f"sandbox-observer/{name}:{hashlib.sha256(recipe).hexdigest()[:12]}"
        with lock(f"{self.name}-{name}"):
            if not self.docker("images", "--quiet", tag):
                environment = os.environ | self.environment
                subprocess.run([IMAGES / "build", name, tag], env=environment, stdout=sys.stderr, check=True)
                self.docker("tag", tag, f"sandbox-observer/{name}")
        return tag

    @contextmanager
    def scratch_cgroup(self):
        """A cgroup for one test's containers: (its name for `docker run`, its name for the observer)."""
        name = uuid.uuid4().hex[:10]
        folders = [folder / name for folder in self._cgroup_folders()]
        folders[-1].mkdir()
        try:
            yield os.path.join(self._docker_parent, name), f"{self.cgroup_parent}/{name}"
        finally:
            for folder in reversed(folders):
                cgroups.remove(folder)

    @contextmanager
    def shared(self):
        """Keeps the engine running for as long as any test run is inside this block."""
        try:
            with lock(f"{self.name}-users", fcntl.LOCK_SH):
                self.start()
                yield self
        finally:
            self.stop_if_unused()

    def stop_if_unused(self):
        with suppress(BlockingIOError), lock(f"{self.name}-users", fcntl.LOCK_EX | fcntl.LOCK_NB):
            if not (self.folder / "keep").exists():
                self.stop()

    def start(self):
        with lock(self.name):
            if self._process(self.SERVERS[0]):
                return
            self.stop()
            (self.folder / "client").mkdir(parents=True, exist_ok=True)
            client = {"cliPluginsExtraDirs": [str(programs() / "cli-plugins")]}
            (self.folder / "client/config.json").write_text(json.dumps(client))
            bases = [cgroups.V2_ROOT] if self._docker_parent.startswith("/") else cgroups.cgroups_of("self")
            (self.folder / "cgroups").write_text("\n".join(str(base / self._cgroup) for base in bases))
            self._cgroup_folders()[-1].mkdir(exist_ok=True)
            self._launch()

    def stop(self):
        if self._process(self.SERVERS[0]) and (containers := self.docker("ps", "--all", "--quiet").split()):
            self.docker("rm", "--force", *containers, check=False)
        for name in self.SERVERS:
            self.stop_server(name)
        for mount in reversed(psutil.disk_partitions(all=True)):
            if Path(mount.mountpoint).is_relative_to(self.folder):
                subprocess.run(["umount", "--lazy", mount.mountpoint], check=True)
        if (self.folder / "cgroups").exists():
            for folder in reversed(self._cgroup_folders()):
                cgroups.remove(folder)
        for name in ("cgroups", "containerd.sock"):
            (self.folder / name).unlink(missing_ok=True)

    def stop_server(self, name):
        if process := self._process(name):
            process.terminate()
            wait_until(lambda: not self._process(name), f"{name} to stop")

    def _launch(self):
        folder = self.folder
        daemon = {
            "hosts": [self.host],
            "data-root": f"{folder}/data",
            "exec-root": f"{folder}/run",
            "pidfile": f"{folder}/run/dockerd.pid",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "cgroup-parent": self._docker_parent,
            "containerd-namespace": f"observer-tests-{self.name}",
        }
        (folder / "daemon.json").write_text(json.dumps(daemon | self._settings))
        (folder / "containerd.toml").write_text(
            f'version = 2\nroot = "{folder}/containerd"\nstate = "{folder}/run/containerd"\n'
            'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
            f'[grpc]\naddress = "{folder}/containerd.sock"\n'
        )
        command = ["containerd", "--config", folder / "containerd.toml"]
        self._spawn(isolated(), command, ready=(folder / "containerd.sock").is_socket)
        self.start_dockerd()

    def start_dockerd(self):
        folder, containerd = self.folder, self._process("containerd").pid
        # Never the machine's own containerd, which dockerd would otherwise join.
        command = ["dockerd", "--config-file", folder / "daemon.json", "--containerd", folder / "containerd.sock"]
        self._spawn(["nsenter", f"--target={containerd}", "--net"], command, ready=self._answers)

    def _answers(self):
        return self.docker("version", "--format={{.Server.Version}}", check=False)

    def _cgroup_folders(self):
        return [Path(line) for line in (self.folder / "cgroups").read_text().splitlines()]

    def _spawn(self, prefix, command, ready):
        log = self.folder / f"{command[0]}.log"
        with log.open("w") as output:
            # Through a shell that exits, because the engine may outlive this process.
            script = ["sh", "-c", 'setsid "$@" >&2 & echo $!', "sh", *prefix, *command]
            pid = int(subprocess.check_output(script, env=os.environ | self.environment, stderr=output, cwd="/"))
        (self.folder / f"{command[0]}.pid").write_text(f"{pid} {_birth(pid)}")
        wait_until(lambda: ready() or not self._process(command[0]), f"{command[0]} to start")
        assert self._process(command[0]), f"{command[0]} did not start:\n{log.read_text()[-2000:]}"
        return pid

    def _process(self, name):
        """The live process that we started, and never a later one with its pid."""
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            pid, birth = (self.folder / f"{name}.pid").read_text().split()
            if birth == _birth(pid):
                return psutil.Process(int(pid))
        return None


def _birth(pid):
    """The boot and the clock tick in which a process started. None once it is dead."""
    with suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        if fields[0] != "Z":
            return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{fields[19]}"
    return None


def main(action):
    engine = Engine()
    if action == "down":
        (engine.folder / "keep").unlink(missing_ok=True)
        engine.stop_if_unused()
        return
    with engine.shared():
        (engine.folder / "keep").touch()
    variables = engine.environment | {"PATH": programs(), "CGROUP_PARENT": engine.cgroup_parent}
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(str(value))}" + ':"$PATH"' * (name == "PATH"))


if __name__ == "__main__":
    if sys.argv[1:] not in (["up"], ["down"]) or os.geteuid():
        sys.exit("usage, as root: python -m tests.support.engine up|down")
    main(sys.argv[1])
