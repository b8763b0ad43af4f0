"""The sampler against real processes."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from observer.capture.processes import LiveProcess
from observer.capture.sampling import Sampler, descriptors, procfs, sampler
from observer.v1 import events_pb2 as pb


def known(number, pid, start_ns, **fields):
    return LiveProcess(number=number, pid=pid, step=1, parent=0, start_ns=start_ns, **fields)


@pytest.fixture
def start(tmp_path):
    children = []

    def start(code, stdin=subprocess.PIPE):
        """Runs Python code, and returns once it has called ready()."""
        prelude = "import fcntl, os, select, socket, threading, time\ndef ready(v=0): print(v, flush=True)\n"
        command = [sys.executable, "-IS", "-c", prelude + code]
        child = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, cwd=tmp_path)
        children.append(child)
        child.said = int(child.stdout.readline())
        ticks = int(Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()[19])
        child.known = known(len(children), child.pid, ticks * 10**9 // os.sysconf("SC_CLK_TCK"))
        return child

    yield start
    for child in children:
        child.kill()
        child.communicate()


def until(look):
    deadline = time.monotonic() + 30
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def of_kind(events, kind):
    return [getattr(event, kind) for event in events if event.HasField(kind)]


def first(child, kind, wanted=lambda found: True):
    return until(lambda: [found for found in of_kind(Sampler(None).sample([child.known]), kind) if wanted(found)])[0]


def settled(*children):
    """A sampler that has nothing new to say about these processes."""
    for child in children:
        first(child, "process_sample", lambda state: state.waits_for)
    subject = Sampler(None)
    until(lambda: len(subject.sample(child.known for child in children)) == 1)
    return subject


@pytest.mark.parametrize(
    ("code", "call"),
    [
        ("os.read(0, 1)", "read"),
        ("select.select([0], [], [])", "select"),
        ("p = select.poll(); p.register(0, select.POLLIN); p.poll()", "poll"),
        ("p = select.epoll(); p.register(0, select.EPOLLIN); p.poll()", "epoll"),
        ("t = threading.Thread(target=os.read, args=(0, 1)); t.start(); t.join()", "read"),
    ],
)
def test_a_wait_for_input_names_the_pipe(start, code, call):
    child = start(f"ready(); {code}")
    state = first(child, "process_sample", lambda state: state.waits_for)
    (awaited,) = state.waits_for
    assert call in state.blocked_in
    assert (awaited.fd, awaited.type, awaited.read, awaited.write) == (0, pb.FILE_TYPE_PIPE, True, False)
    assert awaited.inode == os.fstat(child.stdin.fileno()).st_ino


def test_a_wait_on_a_terminal(start):
    master, slave = pty.openpty()
    (awaited,) = first(start("ready(); input()", stdin=slave), "process_sample", lambda s: s.waits_for).waits_for
    assert (awaited.type, awaited.origin.decode()) == (pb.FILE_TYPE_TERMINAL, os.ttyname(slave))
    os.close(master)
    os.close(slave)


def test_sleep_waits_for_no_descriptor(start):
    assert not first(start("ready(); time.sleep(300)"), "process_sample", lambda s: "sleep" in s.blocked_in).waits_for


@pytest.mark.parametrize(("lock", "call"), [("flock", "flock"), ("lockf", "fcntl")])
def test_a_lock_has_a_holder_and_a_waiter(start, tmp_path, lock, call):
    holder = start(f"f = open('lock', 'w'); fcntl.{lock}(f, fcntl.LOCK_EX); ready(); input()")
    waiter = start(f"f = open('lock', 'w'); ready(); fcntl.{lock}(f, fcntl.LOCK_EX)")
    inode = (tmp_path / "lock").stat().st_ino
    state = first(waiter, "process_sample", lambda state: state.blocked_in == call)
    assert [(d.inode, d.locked) for d in state.waits_for] == [(inode, False)]
    held = [(d.inode, d.origin) for d in first(holder, "descriptors").held if d.locked]
    assert held == [(inode, bytes(tmp_path / "lock"))]


@pytest.mark.parametrize(
    "serve",
    [
        "s = socket.create_server(('127.0.0.1', 0)); c = socket.create_connection(s.getsockname())",
        "s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 0)); pair = socket.socketpair()",
    ],
)
def test_only_a_serving_socket_has_a_port(start, serve):
    child = start(f"{serve}; ready(s.getsockname()[1]); input()")
    assert [d.port for d in first(child, "descriptors").held if d.type == pb.FILE_TYPE_SOCKET] == [child.said]


def test_descriptors_are_grouped_by_type_and_origin(start, tmp_path):
    name = b"a\xff\n"
    child = start(f"f = [open({name}, 'w') for _ in range(30)]; p = [os.openpty() for _ in range(5)]; ready(); input()")
    files, terminals = first(child, "descriptors").groups[:2]
    assert (files.type, files.origin) == (pb.FILE_TYPE_FILE, bytes(tmp_path) + b"/" + name)
    assert (terminals.type, terminals.count, terminals.origin) == (pb.FILE_TYPE_TERMINAL, 10, b"/dev/ptmx")


def test_a_large_table_is_counted_whole_but_examined_in_part(start, monkeypatch):
    monkeypatch.setattr(descriptors, "MOST_EXAMINED", 100)
    table = first(start("p = [os.pipe() for _ in range(200)]; ready(); input()"), "descriptors")
    assert (table.count, sum(group.count for group in table.groups), len(table.held)) == (403, 100, 64)
    assert [d.fd for d in table.held[:3]] == [0, 1, 2]


def test_an_idle_round_gives_only_the_sample_and_opens_nothing(start, monkeypatch):
    child = start("ready(); input()")
    subject = settled(child)
    monkeypatch.setattr(sampler.procfs, "pinned", None)
    (event,) = subject.sample([child.known])
    assert event.sample.processes == 1
    assert event.sample.cpu_ns > 0
    assert event.sample.memory_bytes > 1 << 20


def test_an_init_that_only_ticks_is_idle(start):
    child = start("import signal; ready()\nwhile True: signal.sigtimedwait([signal.SIGCHLD], 0.1)")
    subject = Sampler(None)

    def is_waiting():
        return any(
            state.blocked_in == "rt_sigtimedwait" for state in of_kind(subject.sample([child.known]), "process_sample")
        )

    until(is_waiting)
    before = procfs.cpu_ns(child.pid)
    until(lambda: procfs.cpu_ns(child.pid) > before)
    assert [event.WhichOneof("kind") for event in subject.sample([child.known])] == ["sample"]


def test_unchanged_descriptors_are_not_repeated(start):
    child = start("ready(); input(); ready(); input()")
    subject = settled(child)
    os.write(child.stdin.fileno(), b"\n")
    child.stdout.readline()
    assert [event.WhichOneof("kind") for event in subject.sample([child.known])] == ["process_sample", "sample"]


def test_a_dying_process_is_not_taken_to_have_closed_its_descriptors(start):
    child = start("ready(); input()")
    subject = settled(child)
    child.kill()
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # dead, and its exit not yet decoded
    assert not of_kind(subject.sample([child.known]), "descriptors")


def test_bytes_written_to_any_descriptor_are_counted(start):
    child = start("os.write(os.open('/dev/null', os.O_WRONLY), bytes(5000)); ready(); input()")
    assert first(child, "process_sample", lambda state: state.waits_for).written_bytes == 5000 + len("0\n")


def test_a_stopped_process(start):
    child = start("ready(); input()")
    child.send_signal(signal.SIGSTOP)
    assert not first(child, "process_sample", lambda state: state.state == state.STATE_STOPPED).blocked_in


def test_a_zombie_is_reported_once_and_then_as_gone(start):
    child = start("ready()")
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    child.known.exited = True
    subject = Sampler(None)
    assert [s.state for s in of_kind(subject.sample([child.known]), "process_sample")] == [
        pb.ProcessSample.STATE_ZOMBIE
    ]
    assert [event.sample.processes for event in subject.sample([child.known])] == [0]
    assert not child.known.gone
    child.wait()
    assert [s.state for s in of_kind(subject.sample([child.known]), "process_sample")] == [pb.ProcessSample.STATE_GONE]
    assert child.known.gone


@pytest.mark.parametrize("exited", [False, True])
def test_a_reused_pid_is_not_sampled(start, exited):
    child = start("ready(); input()")
    earlier = known(1, child.pid, child.known.start_ns - 10**9, exited=exited)
    assert len(Sampler(None).sample([earlier])) == 1
    assert earlier.gone == exited


def test_a_process_with_no_visible_pid_is_not_taken_for_the_observer():
    assert len(Sampler(None).sample([known(1, 0, 0)])) == 1


def test_work_past_the_budget_goes_first_in_the_next_round(start, monkeypatch):
    monkeypatch.setattr(sampler, "ROUND_BUDGET", 1)
    busy = [start("ready()\nwhile True: time.sleep(0.001)").known for _ in range(3)]
    subject = Sampler(None)
    assert [{event.process for event in subject.sample(busy)} - {0} for _ in busy] == [{1}, {2}, {3}]
