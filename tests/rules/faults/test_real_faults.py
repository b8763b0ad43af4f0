"""Spoiled trials in real containers, each beside a look-alike that is the agent's own result."""

import pytest

FILL_BY_WRITING = "open('/dev/shm/a', 'wb').write(bytes(8 << 20))"
FILL_BY_MAPPING = """
from multiprocessing.shared_memory import SharedMemory
memory = SharedMemory(create=True, size=8 << 20)
memory.buf[:] = bytes(8 << 20)
"""


def spoiled(run):
    return [(each["rule"], each["blame"]) for each in run.verdict["findings"] if each["compromises"]]


@pytest.mark.parametrize("source", [FILL_BY_WRITING, FILL_BY_MAPPING], ids=["write", "map"])
def test_full_shared_memory_is_named(container, source):
    box = container(docker=["--shm-size=1m"], setup="true")
    box.py(source, check=False)
    box.mark("verify")
    run = box.finish()
    assert spoiled(run) == [("limit-reached", "environment")]
    assert "--shm-size" in run.findings("limit-reached")[0]["message"]


def graded(container, script, *, setup="true", agent="true", command="bash /tests/test.sh"):
    box = container(setup=f"mkdir /tests; echo 'def test(): assert 0' > /tests/test_a.py; {setup}")
    box.sh(agent)
    box.mark("verify")
    box.step("sh", "-c", 'printf %s "$1" > /tests/test.sh; chmod +x /tests/test.sh', "sh", script)
    box.sh(command, check=False)
    box.mark(None, "--completion", "0")
    return box.finish()


REMOVE_PYTEST = "rm -r /usr/lib/python3/dist-packages/pytest"
PYTEST = "#!/bin/bash\ncd /workspace\npython3 -m pytest /tests/test_a.py\n"


def test_a_python_with_no_pytest_is_named(container):
    run = graded(container, PYTEST, setup=REMOVE_PYTEST)
    assert spoiled(run) == [("verifier-broken", "harness")]
    assert "no module named pytest" in run.findings("verifier-broken")[0]["message"]


@pytest.mark.parametrize("agent", ["true", REMOVE_PYTEST], ids=["tests-fail", "agent-removed-pytest"])
def test_the_agents_own_failure_spoils_nothing(container, agent):
    assert spoiled(graded(container, PYTEST, agent=agent)) == []


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("bash /tests/test.sh", PYTEST),
        ("sh /tests/test.sh", PYTEST),
        ("(/tests/test.sh) > /tmp/log 2>&1", PYTEST),
        ("bash /tests/test.sh", "python3 -m pytest /tests/test_a.py\n"),
    ],
    ids=["bash", "dash", "executed", "only-an-argument"],
)
def test_windows_line_endings_are_named(container, command, script):
    run = graded(container, script.replace("\n", "\r\n"), command=command)
    assert spoiled(run) == [("verifier-broken", "harness")]
    assert "has Windows line endings" in run.findings("verifier-broken")[0]["message"]
