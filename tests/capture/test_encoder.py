"""The fast way of decoding, which is encode.c and the shortcuts, against the slow way and against damaged input."""

import os
import struct
import subprocess
from contextlib import closing

import pytest

from observer.capture.decoding import Decoder
from observer.capture.decoding.encoder import call_table
from observer.capture.files.root import Root
from observer.capture.redaction import hint_table
from observer.v1.events_pb2 import Batch
from tests.support.machine import CHECKOUT, require_programs
from tests.support.ring_records import RecordMaker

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
        for _ in range(3):
            records = [maker.record() for _ in range(20)]
            expected = b"".join(decode_one(slow, record, 0) for record in records)
            wire = fast.decode(b"".join(records))
            assert Batch.FromString(wire) == Batch.FromString(expected), f"seed {seed}"
            assert wire == expected == Batch.FromString(wire).SerializeToString(deterministic=True)
        assert fast.pause(final=True) == slow.pause(final=True)
    assert len(slowly) < 300 * 60 * 2 / 3, "a third of even these odd records should have gone the fast way"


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
