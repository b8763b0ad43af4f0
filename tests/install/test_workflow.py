import pytest
import yaml

from tests.install.systems import from_conda_forge, run
from tests.support.machine import CHECKOUT

WORKFLOW = CHECKOUT / ".github/workflows/ci.yaml"


def test_it_runs_the_checks_and_builds_the_wheels():
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
    lines = {line for job in jobs for step in job["steps"] for line in step.get("run", "").splitlines()}
    assert lines >= {".ci/run", "make wheel"}


@pytest.mark.installs
def test_actionlint_accepts_it():
    shellcheck = from_conda_forge("shellcheck") / "bin/shellcheck"
    run(from_conda_forge("actionlint") / "bin/actionlint", f"-shellcheck={shellcheck}", WORKFLOW)
