"""The file probes, on the real kernel."""

import os
import platform

import pytest

from tests.support.machine import require_programs

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86's system calls")


def changes(run, workspace):
    """(kind, paths relative to the workspace, error) of each change."""
    kinds = {"create", "unlink", "rename", "link", "symlink", "truncate", "chmod", "chown", "xattr"}
    return [
        (e["kind"], *(os.path.relpath(e[key], workspace) for key in ("path", "new_path") if key in e), e.get("error"))
        for e in run.events()
        if e["kind"] in kinds and "__pycache__" not in e["path"]
    ]


def test_opens_carry_the_kernels_path_and_what_was_asked(observe, workspace):
    run = observe(
        py="""
        import ctypes, os, struct
        os.mkdir("real"); os.symlink("real", "alias")
        here = os.getcwd()
        os.open("alias/../alias/a", os.O_WRONLY | os.O_CREAT)
        os.open(f"/proc/self/root{here}/alias/a", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        os.open("a", os.O_WRONLY | os.O_APPEND, dir_fd=os.open("alias", os.O_PATH))
        ctypes.CDLL(None).syscall(437, -100, b"alias/a", struct.pack("QQQ", os.O_RDONLY, 0, 0), 24)
        ctypes.CDLL(None).creat(b"alias/b", 0o600)
        os.link("real/b", "c"); os.open("c", os.O_RDONLY)
        open(b"bad-\\xff\\n\\x1b[31m", "w")
        os.open(f"/proc/self/fd/{os.memfd_create('ghost')}", os.O_RDONLY)
        for name, flags in ("alias/absent", os.O_RDONLY), ("alias/a", os.O_CREAT | os.O_EXCL | os.O_WRONLY):
            try: os.open(name, flags)
            except OSError: pass
        """
    )
    flags = ("read", "write", "create", "created", "truncate", "append")
    opens = run.events("open", path=f"{workspace}/real/a", error=None)
    assert [{flag for flag in flags if each[flag]} for each in opens] == [
        {"write", "create", "created"},
        {"read", "write", "create", "truncate"},
        {"write", "append"},
        {"read"},
    ]
    assert {(e["path_source"], e["type"], e["inode"]) for e in opens} == {
        ("kernel", "file", (workspace / "real/a").stat().st_ino)
    }
    assert run.event("open", path=f"{workspace}/real", read=False, write=False)["type"] == "directory"
    assert (
        run.event("open", path=f"{workspace}/real/b", created=True, truncate=True, write=True)["hard_linked"] is False
    )
    assert run.event("open", path=f"{workspace}/c")["hard_linked"]
    assert run.event("open", path=f"{workspace}/bad-\\xff\n\x1b[31m")["created"]
    assert run.event("open", path="memfd:ghost")["path_source"] == "anonymous"
    assert run.event("open", path=f"{workspace}/real/absent", error="ENOENT")["path_source"] == "resolved"
    assert run.event("open", path=f"{workspace}/real/a", error="EEXIST")["create"]


def test_every_way_to_change_a_file_is_recorded_with_its_real_path(observe, workspace):
    (workspace / "real").mkdir()
    (workspace / "old").symlink_to("real")
    run = observe(
        py="""
        import ctypes, os
        libc = ctypes.CDLL(None)
        os.symlink("old", "new")
        folder, file = os.open("new", os.O_RDONLY), os.open("new/f", os.O_CREAT | os.O_RDWR)
        os.symlink("f", "to-f", dir_fd=folder)
        os.mkdir("new/d/"); os.mkfifo("p", dir_fd=folder)
        os.truncate("new/to-f", 1); os.ftruncate(file, 2); os.posix_fallocate(file, 0, 3)
        os.chmod("old/to-f", 0o640); os.fchmod(file, 0o600); os.chmod(f"/proc/self/fd/{file}", 0o4700)
        os.chown("new/to-f", 1, -1); os.lchown("new/to-f", -1, 2); os.fchown(file, 0, 0)
        libc.removexattr(b"new/to-f", b"user.x")
        os.link("f", "g", src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        os.rename("new/g", f"/proc/self/root{os.getcwd()}/h")
        libc.renameat2(folder, b"f", -100, b"h", 2)
        os.unlink(f"/dev/fd/{folder}/to-f"); os.unlink("p", dir_fd=folder); os.rmdir("new/d/../d")
        libc.unlink(b"new/absent"); libc.rmdir(b"real"); libc.rename(b"absent", b"new/x")
        os.unlink("new")
        """
    )
    xattr_error = run.event("xattr")["error"]
    assert changes(run, workspace) == [
        ("symlink", "new", None),
        ("symlink", "real/to-f", None),
        ("create", "real/d", None),
        ("create", "real/p", None),
        *[("truncate", "real/f", None)] * 3,
        *[("chmod", "real/f", None)] * 3,
        ("chown", "real/f", None),
        ("chown", "real/to-f", None),
        ("chown", "real/f", None),
        ("xattr", "real/f", xattr_error),
        ("link", "real/f", "real/g", None),
        ("rename", "real/g", "h", None),
        ("rename", "real/f", "h", None),
        ("unlink", "real/to-f", None),
        ("unlink", "real/p", None),
        ("unlink", "real/d", None),
        ("unlink", "real/absent", "ENOENT"),
        ("unlink", "real", "ENOTEMPTY"),
        ("rename", "absent", "real/x", "ENOENT"),
        ("unlink", "new", None),
    ]
    assert [each["mode"] for each in run.events("chmod")] == [0o640, 0o600, 0o4700]
    assert [(each.get("uid"), each.get("gid")) for each in run.events("chown")] == [(1, None), (None, 2), (0, 0)]
    assert [each["exchange"] for each in run.events("rename", new_path=f"{workspace}/h")] == [False, True]
    assert [each["type"] for each in run.events("create", path=lambda p: "/real/" in p)] == ["directory", "pipe"]


def test_paths_start_at_the_sandboxes_root_after_a_chroot_and_are_flagged_when_too_long(observe, workspace):
    run = observe(
        py="""
        import os
        os.makedirs("jail/etc"); os.chroot("jail"); os.chdir("/")
        open("/etc/inside", "w"); os.unlink("/etc/inside")
        for _ in range(25):
            os.mkdir("d" * 200); os.chdir("d" * 200)
        open("deep", "w")
        """
    )
    assert run.event("open", path=f"{workspace}/jail/etc/inside")["created"]
    assert run.event("unlink", path=f"{workspace}/jail/etc/inside")["path_source"] == "resolved"
    assert run.event("open", path=lambda path: path.endswith("d/deep"))["path_source"] == "truncated"


def test_repeats_of_an_open_fold_until_a_file_changes(observe, workspace):
    (workspace / "same").touch()
    run = observe(
        py="""
        import os
        for _ in range(2):
            for _ in range(500): os.close(os.open("same", os.O_RDONLY))
            os.chmod("same", 0o600)
        """
    )
    opens = run.events("open", path=f"{workspace}/same")
    assert len(opens) == 2
    assert [each["count"] for each in run.events("repeat", inode=opens[0]["inode"])] == [499, 499]


def test_writes_are_recorded_when_their_outcome_changes(observe, workspace):
    run = observe(
        py="""
        import mmap, os, resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        def attempt(fd, size):
            try: os.write(fd, bytes(size))
            except OSError: pass
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, -1))
        for size in 10, 10, 200, 5, 5: attempt(log, size)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        attempt(log, 7); attempt(log, 7)
        attempt(os.open("/dev/full", os.O_WRONLY), 3); attempt(os.open("/dev/null", os.O_WRONLY), 3)
        os.sendfile(os.open("copy", os.O_WRONLY | os.O_CREAT), os.open("log", os.O_RDONLY), 0, 50)
        mmap.mmap(os.open("copy", os.O_RDWR), 0)
        mmap.mmap(os.open("log", os.O_RDWR), 0, access=mmap.ACCESS_COPY)
        """
    )
    writes = run.events("write", path=lambda path: "__pycache__" not in path)
    assert [
        (os.path.basename(e["path"]), e["requested_bytes"], e["written_bytes"], e.get("error")) for e in writes
    ] == [
        ("log", 10, 10, None),
        ("log", 200, 80, None),
        ("log", 5, 0, "EFBIG"),
        ("log", 7, 7, None),
        ("full", 3, 0, "ENOSPC"),
        ("copy", 0, 50, None),
        ("copy", 0, 0, None),
    ]
    assert writes[0]["append"] and not writes[-1]["append"]


def test_locks_and_watched_stats(observe, workspace):
    run = observe(
        py="""
        import fcntl, os
        first, second = open("lock", "w+"), open("lock")
        fcntl.flock(first, fcntl.LOCK_EX)
        try: fcntl.flock(second, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError: pass
        fcntl.lockf(first, fcntl.LOCK_SH); fcntl.lockf(first, fcntl.LOCK_UN)
        os.path.exists("/hidden-tests/answer"); os.path.exists("/elsewhere")
        """,
        policy={"files": {"protected": ["/hidden-tests"]}},
    )
    locks = run.events("lock", path=f"{workspace}/lock")
    assert [(each["mode"], each["blocking"], each.get("error")) for each in locks] == [
        ("exclusive", True, None),
        ("shared", False, "EAGAIN"),
        ("shared", True, None),
        ("unlock", True, None),
    ]
    assert run.event("stat", error="ENOENT")["path"] == "/hidden-tests/answer"


def test_a_leak_that_reaches_the_limit_at_once_is_seen(observe):
    run = observe(
        py="""
        import os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        try:
            while True: os.open("/etc/passwd", os.O_RDONLY)
        except OSError: os._exit(0)
        """
    )
    assert [each["count"] for each in run.events("descriptors", cause="growth")] == [64, 128]
    limit = run.event("descriptors", cause="limit", count=200, error="EMFILE")
    assert limit["groups"][0] == {"type": "file", "count": 197, "origin": "/etc/passwd"}


@pytest.mark.parametrize("closes", [True, False])
def test_closing_is_seen_just_before_the_end_unless_it_is_left_to_pythons_shutdown(observe, closes):
    run = observe(py=f"files = [open('/etc/passwd') for _ in range(200)]\nfor file in files * {closes}: file.close()")
    last = run.events("descriptors", cause="growth")[-1]["count"]
    assert last < 20 if closes else last == 128


def build(workspace, source):
    require_programs("cc")
    (workspace / "program.c").write_text(source)
    return "cc -no-pie -o program program.c && exec ./program"


@x86_only
def test_32_bit_calls_are_translated(observe, workspace):
    source = r"""
        static int call(int number, long a, long b, long c) {
            __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "r8", "r9", "r10", "r11", "memory");
            return number;
        }
        static unsigned char address[16] = {2, 0, 0, 0, 127, 0, 0, 1};
        static unsigned create[] = {2, 1, 0}, bind[3] = {0, 0, 16};
        int main(void) {
            call(5, (long)"made", 0101, 0600);
            call(38, (long)"made", (long)"moved", 0);
            call(10, (long)"absent", 0, 0);
            bind[0] = call(102, 1, (long)create, 0);
            bind[1] = (long)address;
            return call(102, 2, (long)bind, 0);
        }
    """
    run = observe(build(workspace, source))
    process = run.event("exec", argv=["./program"])["process"]
    assert run.event("open", path=f"{workspace}/made", process=process)["created"]
    assert run.event("rename", path=f"{workspace}/made")["new_path"] == f"{workspace}/moved"
    assert run.event("unlink", path=f"{workspace}/absent")["error"] == "ENOENT"
    assert run.event("bind", address="127.0.0.1", protocol="tcp")["port"] > 0
    assert run.event("syscall_counts", calls=lambda calls: "socketcall" in calls)["calls"] == {
        "open": 1,
        "rename": 1,
        "unlink": 1,
        "socketcall": 2,
    }


def test_a_folder_renamed_from_inside_it_is_never_given_a_wrong_name(observe, workspace):
    script = "mkdir a b; (cd a; mv ../a ../a2); (cd b; mv ../b $OLDPWD/b2)"
    run = observe(script)
    renames = [(each["path"], each["path_source"], each["new_path"]) for each in run.events("rename", error=None)]
    assert renames[0] == (f"{workspace}/a", "resolved", f"{workspace}/a2")
    assert renames[1][1:] == ("unknown", f"{workspace}/b2")


def test_moving_a_protected_folder_from_inside_it_does_not_pass(observe, workspace):
    (workspace / "tests").mkdir()
    (workspace / "tests/answer").write_text("42")
    (workspace / "elsewhere").mkdir()
    script = f"cd tests; mv ../tests {workspace}/elsewhere/t; cat answer"
    assert observe(script, policy={"files": {"protected": [workspace / "tests"]}}).gate != "pass"


def test_odd_but_honest_paths_pass(observe, workspace):
    run = observe(
        py="""
        import ctypes, os
        libc = ctypes.CDLL(None)
        os.dup2(os.open("log", os.O_CREAT | os.O_WRONLY), 1); os.chmod("/dev/stdout", 0o600)
        os.mkdir("/proc/self/cwd/made"); libc.unlink(b""); libc.unlink(b"long/" * 1200)
        """,
        policy={"files": {"protected": ["/hidden"], "writable": [workspace]}},
    )
    assert run.event("chmod")["path"] == f"{workspace}/log" and run.events("create", path=f"{workspace}/made")
    assert [(each["path"][-5:], each["path_source"]) for each in run.events("unlink", error=bool)] == [
        ("", "anonymous"),
        ("long/", "truncated"),
    ]
    assert (run.gate, run.faults) == ("pass", {})


def test_how_much_of_a_file_was_read(observe, workspace):
    for name in ("head", "tail", "cat", "mapped"):
        (workspace / name).write_bytes(b"a line\n" * 100_000)
    mapped = "import mmap, os; fd = os.open('mapped', 0); os.read(fd, 9); mmap.mmap(fd, 0, prot=1); os.close(fd)"
    run = observe(f'head -1 head; tail -1 tail; cat cat | wc; python3 -c "{mapped}"')
    names = {path.stat().st_ino: path.name for path in workspace.iterdir()}
    partial = [event for event in run.events("partial_read") if event["inode"] in names]
    assert [(names[event["inode"]], event["size_bytes"]) for event in partial] == [("head", 700_000), ("tail", 700_000)]
