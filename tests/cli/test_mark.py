import os

import pytest

from observer.recording import Recording
from observer.v1.events_pb2 import PHASE_VERIFY, Mark
from tests.support.serving import Served, begin, command, story


def test_every_option_reaches_the_recording(exits, tmp_path):
    served = Served(exits, tmp_path / "runs")
    run = begin(served.store, story())
    flags = ["--phase", "Verify", "--completion", "0", "--meta", "cmd=a=b", "--trial", "t", "--step", ""]
    done = command("mark", "box", *flags, env=os.environ | {"OBSERVER_SOCKET": str(served.socket)})
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    expected = Mark(phase=PHASE_VERIFY, completion=0, meta={"cmd": "a=b"}, trial="t", step_name="")
    assert list(Recording(run.path).events())[-1].mark == expected
    unknown = command("mark", "absent", "--socket", served.socket)
    assert unknown.returncode == 2 and "no sandbox 'absent'" in unknown.stderr


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ([], 125, "`observer watch -- COMMAND`"),
        (["--meta", "model"], 2, "KEY=VALUE"),
        (["--tls-ca", "ca"], 2, "--tls-cert is"),
    ],
)
def test_a_fault_is_one_line(tmp_path, flags, status, cause):
    done = command("mark", "box", "--socket", tmp_path / "absent", *flags)
    assert done.returncode == status and cause in done.stderr and done.stderr.count("\n") == 1
