import pytest

from tests.support.engine import PROGRAMS
from tests.support.machine import require_programs, require_root


@pytest.fixture
def other_engines():
    """What tests/runtimes/engines.py needs."""
    require_root()
    require_programs(*PROGRAMS, "patchelf", "podman", "strace")
