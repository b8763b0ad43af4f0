import os
import subprocess
import zlib

import pytest

from tests.support.engine import Engine
from tests.support.harnesses import Bench
from tests.support.machine import CHECKOUT


@pytest.fixture(scope="session")
def own_engine(engine):
    """Harnesses choose their containers' cgroups, so only an engine apart keeps the other tests' out of sight.

    Each checkout has its own, since a test's observer would also record the containers of another checkout's tests.
    """
    with Engine(f"harnesses-{zlib.crc32(bytes(CHECKOUT)):08x}").shared() as apart:
        tag = engine.image()
        if not apart.docker("images", "--quiet", tag):
            save = ["docker", "save", tag]
            with subprocess.Popen(save, env=os.environ | engine.environment, stdout=subprocess.PIPE) as saving:
                apart.docker("load", stdin=saving.stdout)
        yield apart


@pytest.fixture
def bench(own_engine, tmp_path):
    """bench(*harnesses, files=FOLDER) is a user's folder. One test at a time may use it."""
    return lambda *harnesses, **files: Bench(tmp_path, own_engine, own_engine.cgroup_parent, *harnesses, **files)
