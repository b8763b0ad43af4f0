"""Under sudo, the engine is the one that the invoking user's `docker` command would call."""

import hashlib
import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from tests.support.machine import OBSERVER, require_root

UID = 54321
ASK = (sys.executable, "-c", "from observer.sandboxes.docker.context import engine_host; print(engine_host())")


class MockEngine(BaseHTTPRequestHandler):
    """Gives its socket's name as its version."""

    def do_GET(self):
        body = json.dumps({"ApiVersion": "1.44", "Version": Path(self.server.server_address).name}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def use_context(folder, name, host):
    meta = folder / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    meta.write_text(json.dumps({"Name": name, "Metadata": {}, "Endpoints": {"docker": {"Host": host}}}))
    (folder / "config.json").write_text(json.dumps({"currentContext": name}))


@pytest.fixture
def homes(exits):
    """root and a user, each with a context that leads to a mock engine of their own."""
    require_root()
    homes = Path(exits.enter_context(tempfile.TemporaryDirectory()))
    homes.chmod(0o755)
    (homes / "passwd").write_text(f"root:x:0:0::{homes}/root:/bin/sh\nuser:x:{UID}:{UID}::{homes}/user:/bin/sh\n")
    for name in ("root", "user"):
        use_context(homes / name / ".docker", "chosen", f"unix://{homes}/{name}s-engine")
        server = exits.enter_context(socketserver.UnixStreamServer(f"{homes}/{name}s-engine", MockEngine))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        exits.callback(server.shutdown)
    return homes


@pytest.fixture
def sudo(homes):
    """Runs a command with the variables that sudo sets. An empty /run hides any engine of the machine's own."""

    def run(*command, **variables):
        mounts = f'mount --bind {homes}/passwd /etc/passwd && mount -t tmpfs tmpfs /run && exec "$@"'
        given = {"PATH": os.environ["PATH"], "HOME": f"{homes}/root", "SUDO_UID": str(UID), "SUDO_GID": str(UID)}
        command = ["unshare", "--mount", "sh", "-c", mounts, "sh", *command]
        done = subprocess.run(command, env=given | variables, cwd=homes, capture_output=True, text=True, check=False)
        return (done.stdout + done.stderr).strip()

    return run


def test_doctor_calls_the_users_engine_and_passes_with_the_users_rights(sudo):
    output = sudo(OBSERVER, "doctor")
    assert "engine   Docker users-engine\n" in output
    assert output.endswith("Ready to observe commands and containers.")


def test_without_sudo_the_context_is_roots_own(sudo, homes):
    assert sudo(*ASK, SUDO_UID="0") == f"unix://{homes}/roots-engine"


def test_variables_come_first_as_they_do_for_docker(sudo, homes):
    use_context(homes / "elsewhere", "other", "unix:///configured")
    use_context(homes / "user/.docker", "second", "unix:///second")
    assert sudo(*ASK) == "unix:///second"
    assert sudo(*ASK, DOCKER_CONFIG=f"{homes}/elsewhere") == "unix:///configured"
    assert sudo(*ASK, DOCKER_CONTEXT="chosen") == f"unix://{homes}/users-engine"
    assert sudo(*ASK, DOCKER_CONTEXT="chosen", DOCKER_HOST="unix:///named") == "unix:///named"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda config: config.unlink(),
        lambda config: config.write_text("{"),
        lambda config: config.write_text('{"currentContext": 7}'),
        lambda config: config.write_text("[]"),
        lambda config: config.chmod(0o600),  # It is root's, so the user's own command could not read it.
        lambda config: config.unlink() or os.mkfifo(config),
    ],
)
def test_a_user_with_no_readable_choice_gets_the_default_and_never_roots(sudo, homes, spoil):
    spoil(homes / "user/.docker/config.json")
    assert sudo(*ASK) == "unix:///var/run/docker.sock"


def test_a_context_that_does_not_exist_is_an_error(sudo, homes):
    assert sudo(OBSERVER, "watch", "--all", "--", "true", DOCKER_CONTEXT="gone") == (
        f"observer: cannot use the Docker context 'gone': {homes}/user/.docker does not say where its engine is; "
        "choose another with `docker context use`, or set DOCKER_HOST"
    )
