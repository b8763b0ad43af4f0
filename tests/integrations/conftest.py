import os
import subprocess

import pytest

from tests.support.engine import Engine
from tests.support.harnesses import Bench


@pytest.fixture(scope="session")
def own_engine(engine):
    """Harnesses choose their containers' cgroups, so only an engine apart keeps the other tests' out of sight."""
    with Engine("harnesses").shared() as apart:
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
