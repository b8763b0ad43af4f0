"""Operations through io_uring, on the real kernel."""

import textwrap

import pytest

# Just enough of a ring. An entry's fields are: opcode, flags, fd, addr2, addr, len, op_flags, and file_index.
RING = """
import ctypes, mmap, os, socket, struct, time
syscall, parameters = ctypes.CDLL(None).syscall, (ctypes.c_uint32 * 30)()
parameters[2] = SETUP
ring = syscall(425, 32, parameters)
entries, queues = mmap.mmap(ring, 32 * 64, offset=0x10000000), mmap.mmap(ring, parameters[16] + 32 * 4)
POLL, TIMEOUT, CONNECT, OPEN, CLOSE, READ, WRITE, SEND, RENAME, UNLINK, MKDIR, SYMLINK, LINK = (
    6, 11, 16, 18, 19, 22, 23, 26, 35, 36, 37, 38, 39)
HARD_LINK, ASYNC, SKIP, CWD, submitted, buffers = 8, 16, 64, -100, 0, []

def pointer(value):
    if isinstance(value, int): return value
    buffers.append(ctypes.create_string_buffer(value))
    return ctypes.addressof(buffers[-1])

def queue(opcode, fd=CWD, addr=0, length=0, addr2=0, op_flags=0, flags=0):
    global submitted
    entry = opcode, flags, 0, fd, pointer(addr2), pointer(addr), length, op_flags
    struct.pack_into("BBHiQQiI", entries, submitted * 64, *entry)
    struct.pack_into("I", queues, parameters[16] + submitted * 4, submitted)
    submitted += 1
    struct.pack_into("I", queues, parameters[11], submitted)

def enter(wait=True):
    syscall(426, ring, 32, 0, 2, None, ctypes.c_size_t(0))
    syscall(426, ring, 0, submitted if wait else 0, 1, None, ctypes.c_size_t(0))

def do(*arguments, **named):
    queue(*arguments, **named); enter()
    return struct.unpack_from("i", queues, parameters[25] + (submitted - 1) * 16 + 8)[0]
"""
POLLING_THREAD, DEFERRED_WORK = 1 << 1, 1 << 12 | 1 << 13


def with_ring(script, setup=0):
    return f"SETUP = {setup}\n{RING}{textwrap.dedent(script)}"


@pytest.mark.parametrize(("setup", "flags"), [(0, 0), (0, 16), (POLLING_THREAD, 0)], ids=["inline", "worker", "polled"])
def test_opens_changes_and_writes_are_ordinary_events(observe, workspace, setup, flags):
    script = f"""
        assert do(MKDIR, addr=b"real", length=0o755) == do(SYMLINK, addr=b"real", addr2=b"alias") == 0
        fd = do(OPEN, addr=b"alias/a", length=0o600, op_flags=os.O_RDWR | os.O_CREAT, flags={flags})
        assert do(WRITE, fd, b"abc", 3, flags={flags}) == do(READ, fd, b"...", 3) == 3
        assert do(LINK, addr=b"alias/a", length=CWD, addr2=b"b") == do(RENAME, addr=b"b", length=CWD, addr2=b"c") == 0
        assert do(UNLINK, os.open("alias", os.O_PATH), b"a") == do(UNLINK, addr=b"real", op_flags=0x200) == 0
        assert do(OPEN, addr=b"absent") == do(UNLINK, addr=b"absent") == -2
        assert do(CLOSE, fd) == 0
    """
    run = observe(py=with_ring(script, setup))
    ours = run.events(path=lambda path: str(path).startswith(f"{workspace}/"))
    assert [(e["kind"], e["path"].removeprefix(f"{workspace}/"), e.get("error")) for e in ours] == [
        ("create", "real", None),
        ("symlink", "alias", None),
        ("open", "real/a", None),
        ("write", "real/a", None),
        ("link", "real/a", None),
        ("rename", "b", None),
        ("open", "real", None),
        ("unlink", "real/a", None),
        ("unlink", "real", None),
        ("open", "absent", "ENOENT"),
        ("unlink", "absent", "ENOENT"),
    ]
    opened, written = ours[2:4]
    assert (opened["created"], opened["path_source"], opened["inode"]) == (True, "kernel", written["inode"])
    assert (written["inode"], written["written_bytes"]) == ((workspace / "c").stat().st_ino, 3)
    assert (ours[1]["target"], ours[5]["new_path"], ours[8]["directory"]) == ("real", f"{workspace}/c", True)
    assert (run.gate, run.gaps) == ("pass", [])


def test_connects_are_recorded_with_their_outcome(observe, workspace):
    script = """
        server, unheard, local = socket.create_server(("127.0.0.1", 0)), socket.socket(), socket.socket(socket.AF_UNIX)
        unheard.bind(("127.0.0.1", 0)); local.bind("local.sock"); local.listen()
        for each, result in (server, 0), (unheard, -111):
            address = struct.pack("H", 2) + struct.pack(">H4B8x", each.getsockname()[1], 127, 0, 0, 1)
            assert do(CONNECT, socket.socket().detach(), address, addr2=16) == result
        assert do(CONNECT, socket.socket(socket.AF_UNIX).detach(), b"\\1\\0local.sock", addr2=12) == 0
    """
    run = observe(py=with_ring(script))
    heard, unheard = (each["port"] for each in run.events("bind", protocol="tcp"))
    assert [
        (e["address"], e["port"], e["deferred"], e.get("error")) for e in run.events("connect", protocol="tcp")
    ] == [
        ("127.0.0.1", heard, False, "EINPROGRESS"),
        ("127.0.0.1", heard, True, None),
        ("127.0.0.1", unheard, False, "EINPROGRESS"),
        ("127.0.0.1", unheard, True, "ECONNREFUSED"),
    ]
    assert run.event("connect", path=f"{workspace}/local.sock", deferred=True)["peer_path"] == "local.sock"
    assert not run.gaps


def test_a_descriptor_that_is_reused_within_one_batch_does_not_hide_a_read(observe, workspace):
    (workspace / "answer").write_text("42")
    (workspace / "harmless").touch()
    script = """
        os.close(fd := os.dup(0))
        queue(OPEN, addr=b"answer"); queue(READ, fd, b"..", 2); queue(CLOSE, fd); queue(OPEN, addr=b"harmless")
        enter()
    """
    run = observe(py=with_ring(script), policy={"files": {"protected": [workspace / "answer"]}})
    assert run.faults == {"protected-read": "agent"}


@pytest.mark.parametrize(
    ("setup", "script"),
    [
        (0, 'queue(OPEN, addr=b"/etc/passwd", flags=SKIP); enter(wait=False)'),
        (DEFERRED_WORK, 'do(OPEN, addr=b"/etc/passwd")'),
        (
            0,
            """
            os.mkdir("other"); open("other/file", "w"); reader, writer = os.pipe()
            queue(POLL, reader, op_flags=1, flags=HARD_LINK); queue(UNLINK, addr=b"file"); enter(wait=False)
            os.chdir("other"); os.write(writer, b"!"); enter()
            assert not os.listdir()
            """,
        ),
    ],
    ids=["no completion", "deferred work", "directory changed meanwhile"],
)
def test_what_cannot_be_followed_is_a_gap(observe, setup, script):
    run = observe(py=with_ring(script, setup))
    assert (run.gate, {gap["reason"] for gap in run.gaps}) == ("inconclusive", {"io_uring"})


def test_data_sent_through_a_ring_hides_only_the_network(observe):
    run = observe(
        py=with_ring(
            'ends = socket.socketpair(); do(POLL, ends[0].fileno(), op_flags=4); do(SEND, ends[0].fileno(), b"a", 1)'
        )
    )
    assert [gap["hides"] for gap in run.gaps] == [["network", "names"]]
