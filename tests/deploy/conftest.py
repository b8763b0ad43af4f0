import os
import subprocess

import pytest

from tests.support import engine as private_engine
from tests.support.machine import CHECKOUT, require_programs, require_root
from tests.support.node import Node


@pytest.fixture(scope="session")
def node():
    """A containerd of this process's own, since a test may restart it."""
    require_root()
    require_programs(*private_engine.PROGRAMS)
    private = Node(f"node-{os.getpid()}")
    with private.shared():
        yield private


@pytest.fixture(scope="session")
def image(engine):
    """The tag of the observer's image, built from this checkout with no registry."""
    tag = "example.org/sandbox-observer:test"
    subprocess.run([CHECKOUT / "deploy/image/build", tag], env=os.environ | engine.environment, check=True)
    yield tag
    engine.docker("rmi", tag)
