import pytest

from tests.runtimes import configured
from tests.support.engine import PROGRAMS
from tests.support.machine import require_programs, require_root


@pytest.fixture(scope="session")
def other_engines():
    """What tests/runtimes/engines.py needs."""
    require_root()
    require_programs(*PROGRAMS, "patchelf", "podman", "strace")


@pytest.fixture(scope="session")
def configured_docker(other_engines):
    """Keeps that engine running from its first test to its last."""
    with configured.docker().shared() as running:
        yield running
