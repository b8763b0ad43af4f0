"""Cgroup files as a pure v2 host and a hybrid one lay them out."""

import shutil
from pathlib import PurePosixPath

import pytest

from observer.capture.sampling import Sampler, cgroup
from observer.capture.sampling.cgroup import Cgroup
from observer.v1 import events_pb2 as pb


def lay_out(folder, files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def v2(tmp_path):
    files = {
        "cpu.stat": "usage_usec 900\nthrottled_usec 20\n",
        "memory.current": "5000\n",
        "memory.stat": "anon 1\ninactive_file 1000\n",
        "memory.max": "8192\n",
        "io.stat": "8:0 rbytes=10 wbytes=1 rios=7\n8:16 rbytes=20 wbytes=2 rios=7\n",
    }
    return lay_out(tmp_path / "abc", files)


@pytest.fixture
def hybrid(tmp_path, monkeypatch):
    mounts = dict.fromkeys(("cpu", "memory", "blkio"), (PurePosixPath("/"), tmp_path / "v1"))
    monkeypatch.setattr(cgroup, "_v1_mounts", lambda: mounts)
    files = {
        "cpu.stat": "nr_throttled 3\nthrottled_time 77\n",
        "memory.usage_in_bytes": "5000\n",
        "memory.stat": "inactive_file 1\ntotal_inactive_file 500\n",
        "memory.limit_in_bytes": "9223372036854771712\n",
        "blkio.throttle.io_service_bytes_recursive": "8:0 Read 10\n8:0 Write 5\n8:0 Total 15\nTotal 15\n",
    }
    lay_out(tmp_path / "v1/docker", files)
    lay_out(tmp_path / "v1/docker/abc", files)
    return Cgroup(lay_out(tmp_path / "unified/abc", {"cpu.stat": "usage_usec 900\n"}))


def test_v2(v2):
    (event,) = Sampler(v2).sample([])
    assert event.sample == pb.Sample(
        cpu_ns=900_000, throttled_ns=20_000, memory_bytes=4000, read_bytes=30, written_bytes=3
    )


def test_totals_and_the_limit_outlast_the_cgroup(v2):
    subject = Sampler(v2)
    before = subject.sample([]), subject.memory_limit()
    shutil.rmtree(v2)
    assert (subject.sample([]), subject.memory_limit()) == before
    assert before[1] == 8192


def test_no_limit_is_zero(v2):
    (v2 / "memory.max").write_text("max\n")
    assert Sampler(v2).memory_limit() == 0


def readings(subject):
    return subject.throttled_ns(), subject.memory_bytes(), subject.memory_limit(), subject.io_bytes()


def test_v1_is_found_even_from_a_child_cgroup(hybrid):
    hybrid.locate(b"4:memory:/docker/abc/child\n3:blkio:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/abc\n")
    assert readings(hybrid) == (77, 4500, 0, (10, 5))


def test_a_v1_cgroup_shared_with_others_is_never_reported(hybrid):
    hybrid.locate(b"4:memory:/docker\n3:blkio:/docker\n2:cpu,cpuacct:/docker\n0::/abc\n")
    assert readings(hybrid) == (None, None, None, None)
