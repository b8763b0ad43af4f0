import errno as host_errno
import os
import select
import signal as host_signal
import subprocess

import pytest

from observer.linux import calls, errno, signal


@pytest.mark.parametrize(("ours", "hosts", "prefix"), [(errno, host_errno, "E"), (signal, host_signal, "SIG")])
def test_each_constant_has_the_number_that_this_linux_gives_it(ours, hosts, prefix):
    constants = {name: value for name, value in vars(ours).items() if name.startswith(prefix)}
    assert constants
    assert constants == {name: getattr(hosts, name) for name in constants}


def test_every_error_has_its_name():
    assert errno.errorcode.items() >= (host_errno.errorcode | {35: "EDEADLK", 95: "EOPNOTSUPP"}).items()


def test_every_signal_has_its_name():
    assert {number.value: number.name for number in host_signal.Signals} == signal.NAMES


def test_an_error_is_described_by_its_name_and_not_by_its_number(monkeypatch):
    monkeypatch.setattr(host_errno, "EAGAIN", host_errno.EPERM)
    assert [errno.describe(number) for number in (11, 41)] == ["operation not permitted", "unknown error 41"]


def test_a_pidfd_tells_when_its_process_has_exited():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child, open(calls.pidfd_open(child.pid), "rb") as handle:
        assert not os.get_inheritable(handle.fileno())
        assert not select.select([handle], [], [], 0)[0]
        child.communicate()
        assert select.select([handle], [], [], 0)[0]
    with pytest.raises(ProcessLookupError):
        calls.pidfd_open(child.pid)


def test_a_file_in_memory_keeps_what_is_written():
    with open(calls.memfd_create("test"), "wb", buffering=0) as file:
        file.write(b"kept")
        assert (os.pread(file.fileno(), 9, 0), os.get_inheritable(file.fileno())) == (b"kept", False)
