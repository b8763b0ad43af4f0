"""Real sandboxes under the real `observer` command. The fixtures of tests/conftest.py hand these out."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import uuid
from contextlib import suppress
from pathlib import Path

import grpc
import psutil
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support import cgroups
from tests.support.machine import OBSERVER, PATIENCE, wait_until
from tests.support.runs import Run, finished_runs


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def observer(*arguments, under=(), **options):
    """Runs the command to its end. `under` is a command prefix, such as `unshare`."""
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 2 * PATIENCE, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([*under, OBSERVER, *map(str, arguments)], check=False, **options)


class Observer:
    """One `observer run`, `watch` or `daemon` in the background, with its own policy, output folder and log."""

    def __init__(self, exits, cgroup_parent, policy, workspace, folder):
        self.folder = Path(tempfile.mkdtemp(prefix="observer-", dir=folder))
        self.out = self.folder / "runs"
        self.cgroup_parent = cgroup_parent
        self.socket = None
        self._exits = exits
        keys = policy if isinstance(policy, dict) else yaml.safe_load(textwrap.dedent(policy)) or {}
        self.policy = self.folder / "policy.yaml"
        self.policy.write_text(json.dumps({"workspace": [str(workspace)], **keys}, default=str))

    @property
    def options(self):
        return ["--policy", self.policy, "--out", self.out, "--cgroup-parent", self.cgroup_parent]

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def launch(self, *arguments, under=(), **options):
        with open(self.folder / "log", "a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen([*under, OBSERVER, *map(str, arguments)], text=True, **pipes, **options)
        self._exits.callback(_end, self.process)
        self._exits.callback(lambda: print(self.log, file=sys.stderr))

    def hold(self, *arguments, **options):
        """Launches `run` or `watch` around a command that lasts until `stop`, and returns that command's pid."""
        self.launch(*arguments, "--", "sh", "-c", 'echo "$$ $OBSERVER_SOCKET"; read line; exit 0', **options)
        pid, _, self.socket = self.process.stdout.readline().rstrip("\n").partition(" ")
        assert pid, f"the observer did not start:\n{self.log}"
        return int(pid)

    def wait_until(self, condition, what):
        def checked():
            assert self.process.poll() is None, f"the observer exited with {self.process.returncode}:\n{self.log}"
            return condition()

        return wait_until(checked, what)

    def stop(self):
        """Ends the observer cleanly, and returns all its runs."""
        if self.process.args[1] == "daemon":
            self.process.send_signal(signal.SIGTERM)
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0, self.log
        return finished_runs(self.out)


class Daemon(Observer):
    """Observes the containers that `start` makes. The kernel shows it no others."""

    def __init__(self, exits, engine, folder, policy="", *, command="daemon", select=None, flags=(), under=()):
        self.engine = engine
        self._docker_parent, cgroup_parent = exits.enter_context(engine.scratch_cgroup())
        super().__init__(exits, cgroup_parent, policy, "/workspace", folder)
        # A label of its own, or a restarted daemon would answer for the removed containers of other tests.
        self.label = f"observed={uuid.uuid4().hex[:10]}"
        self.arguments = [command, *(select or ["--label", self.label]), *self.options, *flags]
        if "--workers" not in flags:
            self.arguments += ["--workers", "1"]  # Each takes a while to start, and most tests have one container.
        self._containers = []
        exits.callback(self._remove_containers)
        if command == "watch":
            self.hold(*self.arguments, under=under, env=os.environ | engine.environment)
        else:
            # A socket's path is limited to 107 bytes, which pytest's folders can pass.
            self.socket = f"{exits.enter_context(tempfile.TemporaryDirectory())}/socket"
            self.restart()

    def restart(self):
        """Starts the daemon, also after a test has stopped or killed it."""
        self.launch(*self.arguments, "--socket", self.socket, env=os.environ | self.engine.environment)
        self.wait_until(lambda: _serving(self.socket), "the daemon to serve")

    def docker_run(self, *, name=None, selected=True):
        """The start of a `docker run` whose container this daemon can see, and the test removes."""
        self._containers.append(name := name or _new_name())
        labels = ["--label", self.label] * selected
        return ["run", "--name", name, "--cgroup-parent", self._docker_parent, *labels]

    def start(self, *, image="developer", command=("sleep", "3600"), phase=None, init=True, docker=(), selected=True):
        name = _new_name()
        flags = [*["--init"] * init, *(["--label", f"observer.phase={phase}"] if phase else []), *docker]
        if not any(str(flag).startswith("--network") for flag in flags):
            flags.append("--network=none")
        run = self.docker_run(name=name, selected=selected)
        container_id = self.engine.docker(*run, "--detach", *flags, self.engine.image(image), *command)
        return Container(self, name, container_id, shell="sh" if image == "tiny" else "bash")

    def run_of(self, name):
        """Waits for the verdict on the container with this name."""
        return self.wait_until(lambda: [run for run in finished_runs(self.out) if run.name == name], "a verdict")[0]

    def _remove_containers(self):
        if self._containers:
            self.engine.docker("rm", "--force", "--volumes", *self._containers, check=False)


class Sandbox:
    """Each `sh`, `py`, `step` or `spawn` enters the sandbox from outside, so it is one step."""

    def sh(self, script, **options):
        return self.step(self.shell, "-c", textwrap.dedent(script), **options)

    def py(self, source, **options):
        return self.step(self.python, "-c", textwrap.dedent(source), **options)

    def step(self, *argv, stdin=None, idle_stdin=False, user=None, abandon=None, check=True):
        """Returns the step's stdout and stderr as one text. With `check`, its status must be 0.

        `stdin` is text, then EOF; `idle_stdin` stays open and silent. After `abandon` seconds the client gives up.
        """
        client = self.spawn(*argv, user=user, stdin=idle_stdin or stdin is not None)
        # `communicate` closes stdin, and a second descriptor keeps the pipe open.
        with os.fdopen(os.dup(client.stdin.fileno()) if idle_stdin else os.open(os.devnull, os.O_WRONLY), "w"):
            try:
                output, _ = client.communicate(stdin, timeout=abandon or PATIENCE)
            except subprocess.TimeoutExpired as expired:
                _end(client, grace=0)
                if abandon is None:
                    raise
                return (expired.output or b"").decode(errors="replace")
        assert not (check and client.returncode), f"the step exited with {client.returncode}:\n{output}"
        return output

    def spawn(self, *argv, user=None, stdin=False):
        """Starts a step and returns its client, a Popen with text pipes."""
        command, options = self._entry(argv, user, stdin)
        pipes = {"stdin": subprocess.PIPE if stdin else subprocess.DEVNULL, "stdout": subprocess.PIPE}
        client = subprocess.Popen(command, stderr=subprocess.STDOUT, text=True, errors="replace", **pipes, **options)
        self.observer._exits.callback(_end, client, grace=0)
        return client


class Container(Sandbox):
    python = "python3"
    workspace = "/workspace"

    def __init__(self, daemon, name, container_id, shell):
        self.observer, self.name, self.id, self.shell = daemon, name, container_id, shell

    def _entry(self, argv, user, stdin):
        flags = [*["--interactive"] * stdin, *(["--user", str(user)] if user else [])]
        return ["docker", "exec", *flags, self.name, *argv], {"env": os.environ | self.observer.engine.environment}

    def mark(self, phase=None, *flags):
        flags = [*(["--phase", phase] if phase else []), *flags]
        done = observer("mark", self.name, *flags, env=os.environ | {"OBSERVER_SOCKET": self.observer.socket})
        assert done.returncode == 0, done.stderr

    def finish(self):
        """Removes the container, as a harness would, and returns its run."""
        self.observer.engine.docker("rm", "--force", "--volumes", self.name)
        return self.observer.run_of(self.name)


class CgroupSandbox(Sandbox):
    """The sandbox of an `observer run` that waits, so that a test can add steps."""

    shell = "bash"
    python = sys.executable

    def __init__(self, background, workspace, flags):
        self.observer, self.workspace = background, workspace
        pid = background.hold("run", *background.options, *flags, cwd=workspace)
        self.cgroup = cgroups.cgroups_of(pid)[-1]

    def _entry(self, argv, user, stdin):
        become = ["setpriv", f"--reuid={user}", "--regid=65534", "--clear-groups"] if user else []
        return [*cgroups.entering(self.cgroup), *become, *argv], {"cwd": self.workspace}

    def finish(self):
        [run] = self.observer.stop()
        return run


def observe(background, workspace, script=None, *, py=None, argv=None, flags=(), check=True, **options):
    """One command under `observer run`. Other options go to `subprocess.run`."""
    if argv is None:
        argv = [sys.executable, "-c", textwrap.dedent(py)] if py else ["bash", "-c", textwrap.dedent(script)]
    done = observer("run", *background.options, *flags, "--", *argv, cwd=workspace, **options)
    runs = finished_runs(background.out)
    assert len(runs) == 1, f"{len(runs)} verdicts, status {done.returncode}:\n{done.stderr}"
    assert not (check and done.returncode), f"status {done.returncode}:\n{done.stdout}{done.stderr}"
    return Run(runs[0].path, done.returncode, done.stdout, done.stderr)


def _new_name():
    return f"test-{uuid.uuid4().hex[:10]}"


def _serving(socket):
    if not Path(socket).exists():
        return False
    with grpc.insecure_channel(f"unix:{socket}") as channel, suppress(grpc.RpcError):
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=PATIENCE)
        return reply.status == reply.SERVING
    return False


def _end(process, grace=10):
    process.terminate()
    if process.stdin:
        with suppress(BrokenPipeError):
            process.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace)
    process.kill()
    process.wait()
    process.stdout.close()
