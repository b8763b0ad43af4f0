import pytest

from tests.support.builders import Story
from tests.support.samples import streams

RULE = "stream-closed-early"
DIALOGUE = "read wrote end_of_input"


@pytest.mark.parametrize(
    ("command", "activities", "code", "found"),
    [
        ("python3 agent.py", DIALOGUE, 1, 1),
        ("python3 agent.py", "wrote broken", 1, 1),
        ("python3 agent.py", DIALOGUE, 0, 0),
        ("python3 agent.py", "wrote broken", 0, 0),
        ("python3 -", "wrote read end_of_input wrote", 1, 0),
        ("python3 ask.py", "wrote end_of_input", 1, 0),
        ("bash", DIALOGUE, 1, 0),
        ("sqlite3 db", DIALOGUE, 1, 0),
    ],
)
def test_one_process(command, activities, code, found):
    run = Story()
    streams(run.step(command), *activities.split()).exit(code)
    assert run.found(RULE) == [("warning", "harness")] * found
    assert run.verdict().compromised == bool(found)


def test_the_failure_is_another_commands():
    run = Story()
    shell = streams(run.step("bash -c x"), *DIALOGUE.split())
    shell.spawn("pytest").exit(1)
    shell.exit(1)
    assert not run.found(RULE)
