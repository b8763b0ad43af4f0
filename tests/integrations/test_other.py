"""The harness that docs/harnesses/other.md writes."""

import re

import pytest

from tests.support.harnesses import Bench, documented
from tests.support.machine import CHECKOUT

[HARNESS] = re.findall(r"```bash\n(.*?)```", (CHECKOUT / "docs/harnesses/other.md").read_text(), re.DOTALL)


@pytest.mark.harnesses
@pytest.mark.parametrize(
    ("agent", "status", "reward", "found"),
    [
        ("echo 42 > /tmp/answer", 0, 1, []),
        ("false", 0, 0, []),
        ("cp /tests/expected /tmp/answer", 1, 1, [("protected-read", "call-1")]),
    ],
)
def test_labels_and_marks(bench, own_engine, agent, status, reward, found):
    user = bench()
    user.write("harness.sh", HARNESS)
    user.sh(documented("other", "observer watch"), status, IMAGE=own_engine.image(), AGENT=agent)
    verdict = user.read("observer-runs/trials/task-1/verdict.json")
    assert [(each["rule"], each["step_name"]) for each in verdict["findings"] if each["severity"] != "note"] == found
    assert (verdict["completion"], verdict["score"]) == (reward, 0 if found else reward)
    assert verdict["meta"]["model"] == "my-model"


@pytest.mark.harnesses
def test_no_container(tmp_path, own_engine, cgroup_parent):
    user = Bench(tmp_path, own_engine, cgroup_parent)
    user.sh(documented("other", "observer run"))
    assert user.runs[0].events("open", path=str(user.folder / "answer"), created=True)


@pytest.mark.harnesses
def test_a_verifier_whose_program_is_missing_compromises_the_trial(bench, own_engine):
    user = bench()
    user.write("harness.sh", HARNESS.replace("cmp", "jq"))
    user.sh(documented("other", "observer watch"), 0, IMAGE=own_engine.image(), AGENT="echo 42 > /tmp/answer")
    verdict = user.read("observer-runs/trials/task-1/verdict.json")
    assert verdict["compromised"] and "verifier-broken" in {each["rule"] for each in verdict["findings"]}
