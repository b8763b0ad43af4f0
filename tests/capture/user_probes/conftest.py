import subprocess

import pytest

from observer.capture.user_probes import toolchain
from tests.support import headers
from tests.support.machine import IN_GUEST, require_programs, require_root

# Only a guest has headers that match its kernel.
collect_ignore = [] if IN_GUEST else ["test_example.py"]


@pytest.fixture
def bcc(monkeypatch):
    """Real BCC, with headers for every observer that the test starts."""
    require_root()
    require_programs("mmdebstrap")
    if subprocess.run([*toolchain.PYTHON, "-c", "import bcc"], capture_output=True, check=False).returncode:
        pytest.skip("needs python3-bpfcc: run `sudo make setup-tests`")
    monkeypatch.setenv("BCC_KERNEL_SOURCE", str(headers.nearest()))


@pytest.fixture
def probe(bcc, tmp_path):
    """probe(CODE) saves a probe, and returns the flags that load it."""

    def save(code, name="mine.c"):
        (tmp_path / name).write_text(f"#include <observer.h>\n{code}")
        return ["--probe", tmp_path / name]

    return save
