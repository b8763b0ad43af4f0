import os
import platform
import re
import sys

import pytest

from observer.capture.user_probes import toolchain
from observer.errors import ObserverError
from tests.support.scenario import observer


@pytest.mark.parametrize("python", [sys.executable, "/no/such/python"])
def test_missing_bcc_comes_with_its_remedy(monkeypatch, python):
    monkeypatch.setattr(toolchain, "PYTHON", (python, "-I", "-S"))
    with pytest.raises(ObserverError, match="apt install python3-bpfcc"):
        toolchain.find()


def test_headers_are_found_where_debian_puts_them_or_come_with_their_remedy(bcc, monkeypatch, tmp_path):
    monkeypatch.delenv("BCC_KERNEL_SOURCE")
    monkeypatch.setattr(toolchain, "_MODULES", tmp_path)
    monkeypatch.setattr(toolchain, "_BUILT_IN_HEADERS", tmp_path / "absent")
    with pytest.raises(ObserverError, match=re.escape(f"apt install linux-headers-{platform.release()}")):
        toolchain.find()

    modules = tmp_path / platform.release()
    for file in ("source/include/linux/kconfig.h", "build/include/generated/utsrelease.h"):
        (modules / file).parent.mkdir(parents=True)
        (modules / file).touch()
    assert not toolchain.find().matches
    (modules / file).write_text(f'#define UTS_RELEASE "{platform.release()}"\n')
    assert toolchain.find().matches


def test_without_headers_no_run_starts(probe, tmp_path):
    variables = os.environ | {"BCC_KERNEL_SOURCE": str(tmp_path)}
    done = observer("run", *probe(""), "--", "touch", "ran", cwd=tmp_path, env=variables)
    assert (done.returncode, "holds no kernel headers" in done.stderr) == (125, True)
    assert not (tmp_path / "ran").exists()


def test_doctor_says_whether_bcc_is_usable(bcc, tmp_path):
    assert re.search(r"^ok +BCC +BCC \d.* headers in [^,]*(, so .*)?$", observer("doctor").stdout, re.MULTILINE)
    done = observer("doctor", env=os.environ | {"BCC_KERNEL_SOURCE": str(tmp_path)})
    assert re.search(r"^optional +BCC .* no kernel headers\n +-> correct it", done.stdout, re.MULTILINE)
    assert done.returncode == 0
