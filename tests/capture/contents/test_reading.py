"""Reading one file, an image's layers, and a file system that hangs."""

import hashlib
import os
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from observer.capture.contents import reading
from observer.capture.contents.layers import ImageLayers
from observer.capture.contents.reading import UNREADABLE, FileReader
from observer.capture.files.root import Root
from observer.v1.events_pb2 import FileContent as File
from tests.support.machine import PATIENCE, require_root


def new_reader(user=None, text_bytes=1 << 20, read_bytes=1 << 20):
    return FileReader(user, text_bytes=text_bytes, read_bytes=read_bytes)


@pytest.fixture
def root(tmp_path):
    with closing(Root()) as opened:
        opened.open_path(str(tmp_path))
        yield opened


@pytest.mark.parametrize(
    ("data", "is_text"),
    [(b"", True), ("é\x01".encode(), True), (b"caf\xe9\r\n\x1b[0m", True), (b"a\0", False), (b"\x1f\x8b\x08", False)],
)
def test_text_is_told_from_other_data(root, tmp_path, data, is_text):
    (tmp_path / "file").write_bytes(data)
    omitted, text = (0, data) if is_text else (File.OMITTED_BINARY, None)
    assert new_reader().read(root, b"/file") == (omitted, len(data), hashlib.sha256(data).hexdigest(), text, False)


def test_no_symlink_is_followed_and_no_special_file_is_opened(root, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_text("text")
    (tmp_path / "link").symlink_to("folder")
    os.mkfifo(tmp_path / "fifo")
    assert new_reader().read(root, b"/folder/file").text == b"text"
    assert new_reader().read(root, b"/link/file") == new_reader().read(root, b"/fifo") == UNREADABLE


def test_the_kernels_own_files_are_not_read():
    with closing(Root()) as own:
        own.open_path(f"/proc/{os.getpid()}")
        assert own.look(b"/status") and new_reader().read(own, b"/status") == UNREADABLE


@pytest.mark.parametrize(
    ("mode", "group", "may"),
    [(0o600, 0, False), (0o622, 1, False), (0o640, 0, True), (0o640, 1, False), (0o604, 1, True)],
)
def test_a_user_gets_only_what_the_mode_lets_that_user_read(root, tmp_path, mode, group, may):
    (file := tmp_path / "file").write_text("text")
    file.chmod(mode)
    stranger = (file.stat().st_uid + 1, file.stat().st_gid + group)
    assert new_reader(stranger).read(root, b"/file").text == (b"text" if may else None)


def test_a_file_that_changes_has_no_hash(root, tmp_path, monkeypatch):
    (file := tmp_path / "file").write_text("text")
    too_early = file.stat().st_ctime_ns - 1
    assert new_reader().read(root, b"/file", unchanged_since_ns=too_early)[:3] == (File.OMITTED_CHANGING, 4, "")
    monkeypatch.setattr(reading, "_is_binary", lambda head: not file.write_text("longer text"))
    assert new_reader().read(root, b"/file")[:3] == (File.OMITTED_CHANGING, 11, "")


def test_the_top_layer_wins_and_whiteouts_and_opaque_folders_hide(tmp_path):
    require_root()
    files = ["low/a/kept", "low/a/new", "low/a/gone", "low/opaque/old", "low/link/file", "top/a/new", "top/opaque/new"]
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    os.mknod(tmp_path / "top/a/gone", stat.S_IFCHR, 0)
    os.setxattr(tmp_path / "top/opaque", "trusted.overlay.opaque", b"y")
    (tmp_path / "top/link").symlink_to(tmp_path / "low/link")
    layers = ImageLayers([bytes(tmp_path / "top"), bytes(tmp_path / "low")])
    found = {layers.read(new_reader(), name[3:].encode()) for name in files}
    assert {each and each.text for each in found} == {b"low/a/kept", b"top/a/new", b"top/opaque/new", None}


# Nobody serves the mount, so every look below it waits for ever.
HANGING = """
import ctypes, os, sys, time
from collections import deque
from observer.capture.contents.reading import FileReader
from observer.capture.contents.threads import ReaderThreads
from observer.capture.files.root import Root

options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % os.open("/dev/fuse", os.O_RDWR)
assert ctypes.CDLL(None).mount(b"test", b"mount", b"fuse", 0, options) == 0
root, reader, threads = Root(), FileReader(None, text_bytes=100, read_bytes=100), ReaderThreads()
root.open_path(".")
paths = deque([*(b"/mount/%d" % number for number in range(20)), b"/file"])
print(threads.map(lambda path: reader.read(root, path).text, paths, time.monotonic() + 2))
"""


def test_a_mount_that_hangs_costs_only_its_own_files(tmp_path):
    require_root()
    if not os.path.exists("/dev/fuse"):
        pytest.skip("/dev/fuse is missing")
    (tmp_path / "mount").mkdir()
    (tmp_path / "file").write_text("text")
    command = ["unshare", "--mount", sys.executable, "-c", HANGING]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE, check=True)
    assert done.stdout == "{b'/file': b'text'}\n"
