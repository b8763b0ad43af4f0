import os
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from observer.client import Client
from observer.errors import InputError, ObserverError
from observer.service import relay
from tests.support.machine import require_root
from tests.support.serving import NOBODY, Served, begin, command, start_evaluator, story

STRANGER = 65533


def can_connect(path, user, group):
    """Tries as that user, in a process of its own."""
    source = f"import os, socket; os.setgroups([]); os.setgid({group}); os.setuid({user}); "
    source += f"socket.socket(socket.AF_UNIX).connect({str(path)!r})"
    tried = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False)
    assert tried.returncode == 0 or "PermissionError" in tried.stderr, tried.stderr
    return tried.returncode == 0


@pytest.fixture
def public():
    """A folder that every user can enter."""
    require_root()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def test_the_usual_socket_is_private_and_goes_with_its_server(served):
    assert [stat.S_IMODE(path.stat().st_mode) for path in (served.socket, served.socket.parent)] == [0o600, 0o700]
    assert sorted(os.listdir(served.socket.parent)) == ["locked", served.socket.name]
    served.stop()
    assert not served.socket.parent.exists()


@pytest.mark.parametrize("place", [None, "socket", "new/socket"])
def test_only_the_owner_and_the_group_get_in(exits, tmp_path, public, place):
    path = Served(exits, tmp_path / "runs", NOBODY, group=4321, socket=place and public / place).socket
    assert can_connect(path, *NOBODY) and can_connect(path, STRANGER, 4321)
    assert not can_connect(path, STRANGER, NOBODY[1])
    assert stat.S_IMODE(public.stat().st_mode) == 0o755


def test_the_group_of_an_evaluator_can_change_between_starts(exits, public):
    for flags, allowed in (([], False), (["--group", "4321"], True), ([], False)):
        evaluator = start_evaluator(exits, public / "runs", *flags)
        assert can_connect(evaluator.socket, STRANGER, 4321) == allowed
        evaluator.terminate()
        evaluator.wait()


def test_a_folder_that_shuts_the_group_out_is_named_and_left_alone(exits, public):
    (public / "private").mkdir(0o700)
    evaluator = start_evaluator(exits, public / "runs", "--group", "4321", "--socket", public / "private/socket")
    assert "the group cannot enter" in evaluator.log.read_text()
    assert stat.S_IMODE((public / "private").stat().st_mode) == 0o700


def test_a_second_server_is_refused_but_a_dead_ones_socket_is_taken_over(exits, tmp_path):
    path = tmp_path / ("long " * 30) / "100% observer.sock"
    path.parent.mkdir()
    os.mknod(path, stat.S_IFSOCK)
    first = Served(exits, tmp_path / "a", socket=path)
    with pytest.raises(ObserverError, match="another process"):
        Served(exits, tmp_path / "b", socket=path)
    assert first.client.runs() == []


def test_a_file_in_the_sockets_place_is_left_alone(exits, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a socket"):
        Served(exits, tmp_path / "runs", socket=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_second_server_cannot_share_a_port(exits, tmp_path):
    port = Served(exits, tmp_path / "a", listen="127.0.0.1:0", insecure_loopback=True).server.port
    with pytest.raises(ObserverError, match="the port is taken"):
        Served(exits, tmp_path / "b", listen=f"127.0.0.1:{port}", insecure_loopback=True)
    with Client(f"127.0.0.1:{port}") as client:
        assert client.runs() == []


def test_a_sandbox_cannot_call_even_though_it_can_reach_the_socket(served):
    run = begin(served.store, told := story())
    served.sandboxes.confines = lambda pid: pid != os.getpid()
    refused = command("mark", "box", "--phase", "verify", "--socket", served.socket)
    assert refused.returncode == 125 and "in a sandbox" in refused.stderr
    assert served.client.runs()[0].last_seq == run.progress.info.last_seq == len(told.events)


def test_a_peer_cannot_hide_by_passing_its_connection_on_and_exiting(tmp_path):
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as shared:
        listener.bind(b"")
        listener.listen()
        source = f"import socket; socket.socket(fileno={shared.fileno()}).connect({listener.getsockname()!r})"
        with subprocess.Popen([sys.executable, "-c", source], pass_fds=[shared.fileno()]) as peer:
            os.waitid(os.P_PID, peer.pid, os.WEXITED | os.WNOWAIT)
            with listener.accept()[0] as connection:
                assert not relay._admits(connection, confined=lambda pid: False)
