"""Paths and privileged calls in namespaces that a sandbox makes for itself, on the real kernel."""

import textwrap

import pytest

# Enters new user and mount namespaces as their root, as bubblewrap does.
NAMESPACES = """
import ctypes, os, platform
libc, here = ctypes.CDLL(None, use_errno=True), os.getcwd()
assert libc.unshare(0x10020000) == 0
for name, text in ("setgroups", "deny"), ("uid_map", "0 0 1"), ("gid_map", "0 0 1"):
    with open(f"/proc/self/{name}", "w") as file: file.write(text)

def mount(source, target, kind="none", flags=0x5000, options=""):
    os.makedirs(target, exist_ok=True)
    assert libc.mount(source.encode(), target.encode(), kind.encode(), flags, options.encode()) == 0, ctypes.get_errno()

def pivot(root):
    os.chdir(root)
    assert libc.syscall({"x86_64": 155, "aarch64": 41}[platform.machine()], b".", b".") == libc.umount2(b".", 2) == 0
    os.chdir("/")
"""


def in_namespaces(script):
    return NAMESPACES + textwrap.dedent(script)


@pytest.fixture
def tests(workspace):
    (workspace / "tests/deep").mkdir(parents=True)
    for name in "abcdef":
        (workspace / "tests" / name).write_text("42")
    return workspace / "tests"


def test_paths_after_pivot_root_are_the_sandboxes_own(observe, workspace, tests):
    script = """
        mount("scratch", "root", "tmpfs", 0); mount("tests", "root/x/y"); mount("tests/deep", "root/deep")
        pivot("root")
        open("/x/y/a").read(); os.unlink("/x/y/b")
        os.symlink("/x/y", "link"); os.unlink("link/c"); os.chmod("/deep/../link/d", 0o600)
        os.chdir("/deep"); os.rename("../x/y/e", "../x/y/deep/moved"); libc.open(b"/link/absent", 0)
        open("/own", "w"); os.unlink("/own")
    """
    run = observe(py=in_namespaces(script))
    ours = run.events(path=lambda path: str(path).startswith(f"{tests}/"))
    assert [(e["kind"], e["path"].removeprefix(f"{tests}/")) for e in ours if e["kind"] != "privileged_call"] == [
        ("open", "a"),
        ("unlink", "b"),
        ("unlink", "c"),
        ("chmod", "d"),
        ("rename", "e"),
        ("open", "absent"),
    ]
    assert run.event("rename", path=f"{tests}/e")["new_path"] == f"{tests}/deep/moved"
    made, removed = run.events(path=lambda path: str(path).endswith("/own"))
    assert made["path"] == removed["path"] and made["path"].startswith("private:")
    assert made["path_source"] == removed["path_source"] == "anonymous"
    assert not run.gaps and not run.events(path_source="unknown")


def test_a_mount_is_followed_when_a_folder_above_it_or_above_its_source_moves(observe, workspace, tests):
    script = """
        mount("tests", "a/point"); os.unlink("a/point/a")
        os.rename("a", "b"); os.unlink("b/point/b")
        os.rename("tests", "moved"); os.unlink("b/point/c")
    """
    run = observe(py=in_namespaces(script))
    assert [each["path"] for each in run.events("unlink")] == [f"{tests}/a", f"{tests}/b", f"{workspace}/moved/c"]


def test_a_tmpfs_over_a_folder_is_not_that_folder(observe, tests):
    script = 'mount("cover", "tests", "tmpfs", 0); open("tests/a", "w+"); os.unlink("tests/a")'
    run = observe(py=in_namespaces(script))
    assert not run.events(path=f"{tests}/a")
    assert run.event("unlink")["path_source"] == "anonymous"


def test_a_unix_socket_has_its_real_path_too(observe, tests):
    script = """
        import socket
        mount("tests", "point"); mount("cover", "own", "tmpfs", 0)
        socket.socket(socket.AF_UNIX).bind("point/a.sock"); socket.socket(socket.AF_UNIX).bind("own/a.sock")
    """
    shared, private = observe(py=in_namespaces(script)).events("bind")
    assert shared["path"] == f"{tests}/a.sock" and private["path"].startswith("private:")


def test_a_false_proc_does_not_misplace_a_change(observe, tests):
    script = """
        fd = os.open(".", os.O_PATH)
        mount("false", "/proc", "tmpfs", 0); os.makedirs("/proc/self/fd")
        os.symlink(here + "/tests", f"/proc/self/fd/{fd}")
        os.unlink(f"/proc/self/fd/{fd}/a")
    """
    assert observe(py=in_namespaces(script)).event("unlink")["path"] == f"{tests}/a"


def test_a_read_through_an_overlay_of_ones_own_has_no_known_place(observe, workspace, tests):
    script = """
        os.mkdir("empty"); mount("overlay", "merged", "overlay", 0, "lowerdir=tests:empty")
        assert open("merged/a").read() == "42"
    """
    if "overlay" not in open("/proc/filesystems").read():  # noqa: SIM115
        pytest.xfail("this kernel has not loaded overlayfs")
    run = observe(py=in_namespaces(script))
    assert run.event("open", path=f"{workspace}/merged/a")["path_source"] == "unknown"


def test_privileged_calls_say_whose_namespace_they_are_in_and_what_they_mount(observe, workspace):
    outside = 'import ctypes; ctypes.CDLL(None).mount(b"/dev/absent", b"absent", b"ext4", 0, None)\n'
    run = observe(py=outside + in_namespaces('mount("scratch", "point", "tmpfs", 0); libc.syscall(430, b"proc", 0)'))
    facts = ("name", "own_user_namespace", "file_system", "source")
    assert [tuple(call[fact] for fact in facts) for call in run.events("privileged_call")] == [
        ("mount", False, "ext4", "/dev/absent"),
        ("unshare", True, "", ""),
        ("mount", True, "tmpfs", "scratch"),
        ("fsopen", True, "proc", ""),
    ]


def test_every_name_for_ones_own_descriptors_is_followed(observe, workspace):
    run = observe(
        py="""
        import os
        fd, pid = os.open("file", os.O_CREAT), os.getpid()
        os.dup2(fd, 0)
        for own in "self", "thread-self", pid, f"self/task/{pid}", f"{pid}/task/{pid}":
            os.chmod(f"/proc/{own}/fd/{fd}", 0o600); os.chmod(f"/proc/{own}/cwd/file", 0o600)
        os.chmod("/dev/stdin", 0o600); os.chmod(f"/dev/fd/{fd}", 0o600)
        """
    )
    assert [each["path"] for each in run.events("chmod")] == [f"{workspace}/file"] * 12


def test_a_link_to_standard_output_is_harmless_only_while_that_is_a_stream(observe):
    run = observe("ln -s /dev/stdout log; chmod 600 log | cat; chmod 600 log >file")
    assert [each["path_source"] for each in run.events("chmod")] == ["anonymous", "unknown"]


def test_a_volume_that_is_bound_elsewhere_and_the_hosts_streams_are_placed_in_a_container(container):
    options = ["--security-opt", "seccomp=unconfined", "--tmpfs", "/tests"]
    box = container("files: {protected: [/tests]}", setup="echo 42 >/tests/answer", image="developer", docker=options)
    box.sh("cat /dev/stdin; echo >/dev/stdout")
    box.sh("unshare -rm sh -c 'busybox mount --bind /tests /mnt; cat /mnt/answer /dev/null'")
    run = box.finish()
    assert run.event("open", path="/tests/answer", read=True)["path_source"] == "kernel"
    assert not run.events("open", path_source="unknown")


def test_an_images_hard_link_has_one_identity_on_overlayfs(container):
    box = container("files: {protected: [/usr/bin/perlbug]}", image="developer")
    box.sh("cat /usr/bin/perlthanks; echo >>/usr/bin/perlthanks; cat /etc/passwd")
    run = box.finish()
    alias, (read, copied) = run.event("alias", path="/usr/bin/perlbug"), run.events("open", path="/usr/bin/perlthanks")
    assert (read["device"], read["inode"], read["hard_linked"]) == (alias["device"], alias["inode"], True)
    assert not copied["hard_linked"]
    assert not any(each["hard_linked"] for each in run.events("open", path="/etc/passwd"))
