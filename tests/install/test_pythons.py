"""conda-forge and uv build Python with an old C library, so its modules lack what that library lacked."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.install.systems import from_conda_forge, run, standing_in_for
from tests.support.machine import CHECKOUT, OBSERVER, require_root
from tests.support.runs import finished_runs

OLD_LIBC = runpy.run_path(str(Path(__file__).with_name("stand_in") / "sitecustomize.py"))["OLD_LIBC"]
BENCHMARK = """
docker run --detach --name="$NAME" --network=none --cgroup-parent="$PARENT" "$IMAGE" sleep 600
trap 'docker rm --force "$NAME"' EXIT
docker exec "$NAME" cat /etc/passwd
"$OBSERVER" mark "$NAME" --phase verify --completion 1
"""


@pytest.fixture
def assert_a_benchmark_is_marked_and_judged(engine, exits, tmp_path):
    def check(observer, variables):
        docker_parent, cgroup_parent = exits.enter_context(engine.scratch_cgroup())
        (tmp_path / "policy.yaml").write_text("files: {protected: [/etc/passwd]}")
        names = {"NAME": f"python-{os.urandom(5).hex()}", "PARENT": str(docker_parent), "OBSERVER": str(observer)}
        variables = variables | engine.environment | names | {"IMAGE": engine.image("tiny")}
        options = ["--all", "--workers=1", "--policy=policy.yaml", f"--cgroup-parent={cgroup_parent}"]
        run(observer, "watch", *options, "--", "sh", "-ec", BENCHMARK, cwd=tmp_path, env=variables)
        [judged] = finished_runs(tmp_path / "observer-runs")
        assert (judged.faults["protected-read"], judged.verdict["completion"]) == ("agent", 1)

    return check


def test_no_module_names_what_such_builds_lack():
    uses = "|".join(
        rf"\b{module}\.({names})\b|from {module} import .*\b({names})\b" for module, names in OLD_LIBC.items()
    )
    sources = CHECKOUT.glob("observer/**/*.py")
    assert [f"{path}: {found[0]}" for path in sources if (found := re.search(uses, path.read_text()))] == []


def test_the_stand_in_lacks_it():
    script = "exec('import os; os.pidfd_open', {'__name__': 'observer.anything'})"
    done = subprocess.run([sys.executable, "-c", script], env=standing_in_for("old-libc"), capture_output=True)
    assert b"has no attribute 'pidfd_open'" in done.stderr


def test_watch_takes_marks_with_a_stand_in(assert_a_benchmark_is_marked_and_judged):
    assert_a_benchmark_is_marked_and_judged(OBSERVER, standing_in_for("old-libc"))


@pytest.mark.installs
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_conda_forges_python(version, wheels, assert_a_benchmark_is_marked_and_judged, tmp_path):
    require_root()
    run(from_conda_forge(f"python={version}") / "bin/python", "-m", "venv", environment := tmp_path / "environment")
    run(environment / "bin/pip", "install", wheels["manylinux"])
    assert "Ready to observe" in run(environment / "bin/observer", "doctor")
    assert re.findall(r"^(PASS|FAIL) ", run(environment / "bin/observer", "demo"), re.M) == ["PASS", "FAIL", "PASS"]
    assert_a_benchmark_is_marked_and_judged(environment / "bin/observer", dict(os.environ))
