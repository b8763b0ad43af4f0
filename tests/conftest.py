"""Fixtures for tests of real sandboxes. docs/testing.md shows them in use."""

import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import cgroups, scenario  # noqa: E402
from tests.support import engine as private_engine  # noqa: E402
from tests.support.machine import HOME, IN_GUEST, require_programs, require_root  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, which every command under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The same results under sudo and beside a developer's own observer or engine.
for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER", "OBSERVER_SOCKET", "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY"):
    os.environ.pop(name, None)
os.environ["DOCKER_HOST"] = f"unix://{HOME}/no-engine"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that lacks a prerequisite")


def pytest_itemcollected(item):
    if "engine" not in item.fixturenames:
        item.add_marker("portable")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


def pytest_runtest_logreport(report):
    if report.failed and IN_GUEST:  # The summary may be half an hour away.
        print(f"\n{report.nodeid}\n{report.longreprtext}\n{report.capstderr}", flush=True)


@pytest.fixture(scope="session")
def engine():
    """The private Docker engine. `engine.environment` points a client at it."""
    require_root()
    require_programs(*private_engine.PROGRAMS)
    with private_engine.Engine().shared() as running:
        yield running


@pytest.fixture
def exits():
    """An ExitStack that unwinds when the test ends."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def daemon(exits, engine, tmp_path):
    """daemon(policy, command="daemon" or "watch", select=[...], flags=[...]) starts an observer of containers."""
    return lambda *policy, **options: scenario.Daemon(exits, engine, tmp_path, *policy, **options)


@pytest.fixture
def container(daemon):
    """container(policy, setup=SCRIPT, ...) starts a container under its own daemon, in the agent phase."""

    def start(policy="", *, setup=None, flags=(), **options):
        if setup is None:
            return daemon(policy, flags=flags).start(**options)
        box = daemon(policy, flags=flags).start(phase="setup", **options)
        box.sh(setup)
        box.mark("agent")
        return box

    return start


@pytest.fixture
def cgroup_parent(exits):
    """An empty cgroup, as --cgroup-parent takes it."""
    require_root()
    return exits.enter_context(cgroups.scratch())


@pytest.fixture
def workspace(tmp_path):
    """The working directory and policy workspace of `observe` and `cgroup_sandbox`."""
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def observe(exits, cgroup_parent, workspace, tmp_path):
    """observe(SCRIPT or py=SOURCE or argv=[...], policy=..., flags=[...]) is one `observer run`, with no Docker."""

    def run(*script, policy="", **options):
        background = scenario.Observer(exits, cgroup_parent, policy, workspace, tmp_path)
        return scenario.observe(background, workspace, *script, **options)

    return run


@pytest.fixture
def cgroup_sandbox(exits, cgroup_parent, workspace, tmp_path):
    """cgroup_sandbox(policy, flags=[...]) is like `container`, with no Docker and no marks."""

    def start(policy="", *, flags=()):
        background = scenario.Observer(exits, cgroup_parent, policy, workspace, tmp_path)
        return scenario.CgroupSandbox(background, workspace, flags)

    return start
