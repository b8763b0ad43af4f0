"""The rules that only give notes."""

import errno

import pytest

from tests.support.builders import Story
from tests.support.samples import waits


@pytest.mark.parametrize(("loads", "found"), [([1, 1, 1, 1], 1), ([1, 0, 1, 0], 0), ([0.3] * 9, 0)])
def test_cpu_spike(loads, found):
    run = Story().wait(1)
    compiler, cpu_ns = run.step("cc big.c"), 0
    for load in loads:
        cpu_ns += int(load * 1e9)
        waits(compiler, cpu_ns=cpu_ns)
        run.wait(1, cpu_ns=cpu_ns)
    assert [(f.severity, f.chain, f.count) for f in run.findings("cpu-spike")] == [("note", ["cc big.c"], 1)] * found


def test_a_missing_command_is_noted_once_though_its_status_is_passed_on():
    run = Story()
    shell = run.step("bash -c jq")
    shell.fork().exit(127)
    shell.exit(127)
    assert [(f.severity, f.count) for f in run.findings("missing-dependency")] == [("note", 1)]


@pytest.mark.parametrize("succeeds", [False, True])
def test_a_search_along_the_path(succeeds):
    run = Story()
    child = run.step("python3 app.py").fork().exec("/usr/local/bin/jq", error=errno.ENOENT)
    (child.exec("jq") if succeeds else child).exit(1)
    assert ["named jq" in f.message for f in run.findings("missing-dependency")] == [True] * (not succeeds)


def test_a_missing_module():
    run = Story()
    run.step("python3 app.py").emit("output", fd=2, data="ModuleNotFoundError: No module named 'numpy'\n")
    assert run.findings("missing-dependency")[0].message.endswith("named numpy")


@pytest.mark.parametrize(("depth", "found"), [(5, 0), (6, 1), (30, 1)])
@pytest.mark.parametrize("deepen", [lambda shell: shell.spawn("sh -c x"), lambda shell: shell.fork()])
def test_deep_subshell(deepen, depth, found):
    run = Story()
    shell = run.step("bash -c x")
    for _ in range(depth - 1):
        shell = deepen(shell)
    for _ in range(9):
        shell.spawn("ls")
    assert [finding.count for finding in run.findings("deep-subshell")] == [1] * found


@pytest.mark.parametrize(("data", "found"), [("\x1b[31mred", 1), ("\x1b]0;title\a", 1), (r"\x1b[31m", 0)])
def test_terminal_escapes(data, found):
    run = Story()
    run.step("ls").emit("output", fd=1, data=data)
    assert run.found("terminal-escapes") == [("note", "harness")] * found
    assert all(finding.message.isprintable() for finding in run.findings())
