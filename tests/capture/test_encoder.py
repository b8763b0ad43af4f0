"""The fast way of decoding, which is encode.c and the shortcuts, against the slow way and against damaged input."""

import errno
import os
import struct
import subprocess
from contextlib import closing

import pytest

from observer.capture.decoding import Decoder
from observer.capture.decoding.encoder import call_table
from observer.capture.files.resolver import Resolver
from observer.capture.files.root import Root
from observer.capture.records import BlobState, FileId, Kind, ViewBlob
from observer.capture.redaction import hint_table
from observer.v1.events_pb2 import Batch
from tests.support.machine import CHECKOUT, require_programs
from tests.support.ring_records import RecordMaker, blob, record, two_views

CLOCK_OFFSET = 10**18


@pytest.fixture
def root(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a")
    (tmp_path / "a/link").symlink_to("/a/b")
    with closing(Root()) as root:
        root._fd = os.open(tmp_path, os.O_PATH)
        yield root


def test_the_fast_way_gives_the_same_bytes_as_the_slow_way(root, monkeypatch):
    decode_one, slowly = Decoder.decode_one, []
    monkeypatch.setattr(Decoder, "decode_one", lambda *arguments: slowly.append(1) or decode_one(*arguments))
    for seed in range(300):
        maker, fast, slow = RecordMaker(seed), Decoder(root, CLOCK_OFFSET), Decoder(root, CLOCK_OFFSET)
        for turn in range(3):
            records = two_views() * (turn == 1) + [maker.record() for _ in range(20)]
            expected = b"".join(decode_one(slow, each, 0) for each in records)
            wire = fast.decode(b"".join(records))
            assert Batch.FromString(wire) == Batch.FromString(expected), f"seed {seed}"
            assert wire == expected == Batch.FromString(wire).SerializeToString(deterministic=True)
        assert fast.pause(final=True) == slow.pause(final=True)
    assert len(slowly) < 300 * (60 * 2 / 3 + len(two_views())), "a third of even these odd records should go fast"


@pytest.mark.parametrize(("view", "start"), [(1, blob(b"")), (2, blob(b"/private:7", BlobState.ANONYMOUS))])
def test_a_process_with_mounts_of_its_own_takes_the_fast_way_too(root, monkeypatch, view, start):
    decoder = Decoder(root, CLOCK_OFFSET)
    decoder.decode(b"".join(two_views()))
    monkeypatch.delattr(Decoder, "decode_one")
    name = blob(bytes(ViewBlob(view, 1)), BlobState.VIEW) + start + blob(b"/a/link/absent" if view == 1 else b"/a/b/x")
    wire = decoder.decode(record(Kind.FAILED_OPEN, bytes(FileId()) + name, error=errno.ENOENT, time=2**62))
    assert Batch.FromString(wire).events[0].open.path == (b"/a/b/absent" if view == 1 else b"/a/b/x")


def test_a_name_in_a_view_is_resolved_through_remembered_folders_as_by_a_whole_walk(root, monkeypatch):
    def decoded(seed):
        maker = RecordMaker(seed)
        maker.share_in_views, maker.errors_of_opens = 1, [errno.EACCES]  # Only a walk looks at an absent name.
        return Batch.FromString(Decoder(root, 0).decode(b"".join(two_views() + [maker.record() for _ in range(60)])))

    remembering, folder = [decoded(seed) for seed in range(200)], Resolver.folder
    monkeypatch.setattr(Resolver, "folder", lambda self, key, at: None if key[:1] == b"@" else folder(self, key, at))
    for seed, batch in enumerate(remembering):
        assert batch == decoded(seed), f"seed {seed}"


def test_damaged_records_never_take_the_c_code_out_of_bounds(tmp_path):
    require_programs("cc")
    flags = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Iprobes", "-Iobserver/capture"]
    subprocess.run(["cc", *flags, "tests/capture/fuzz.c", "-o", tmp_path / "fuzz"], cwd=CHECKOUT, check=True)
    (tmp_path / "calls").write_bytes(call_table() + hint_table())
    maker = RecordMaker(0)
    batches = [b"".join(maker.record() for _ in range(maker.randint(1, 3))) for _ in range(500)]
    done = subprocess.run(
        ["./fuzz", "calls", "100"],
        input=b"".join(struct.pack("I", len(batch)) + batch for batch in batches),
        cwd=tmp_path,
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert all(int(count) > 25_000 for count in done.stdout.split()), "most inputs should get past the first check"
