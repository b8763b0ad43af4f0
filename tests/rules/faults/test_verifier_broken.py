import errno

import pytest

from tests.support.builders import Story

RULE = "verifier-broken"
PYTEST = "/usr/lib/python3/dist-packages/pytest/__init__.py"


def grading(agent=lambda step: None, **meta):
    run = Story(phase="setup").mark("agent", meta=meta)
    step = run.step("bash -c work").create("/workspace/answer")
    agent(step)
    step.exit()
    return run, run.mark("verify").step("bash /tests/test.sh")


def missing(script, name="uv"):
    script.fork().complain("not_found", name).exit(127)


def run_tests(script, code):
    script.spawn("python3 -m pytest /tests").read(PYTEST).read("/tests/test_it.py").exit(code)


def download(script, command="curl -f https://tools.example.org/install.sh"):
    script.spawn(command).exit(6)


def env_finds_nothing(script):
    script.spawn("env node").emit("exec", path="/usr/bin/node", error=errno.ENOENT).exit(127)


@pytest.mark.parametrize(
    ("does", "blame", "says"),
    [
        (missing, "harness", "uv was not found"),
        (lambda script: (run_tests(script, 0), missing(script)), "harness", "uv was not found"),
        (env_finds_nothing, "harness", "node was not found"),
        (lambda script: script.complain("no_such_file", "/tests/run.sh"), "harness", "/tests/run.sh was not found"),
        (lambda script: script.complain("not_allowed", "/tests/run.sh"), "harness", "not allowed to run"),
        (lambda script: script.complain("syntax"), "harness", "/tests/test.sh has a syntax error"),
        (lambda script: script.complain("carriage_return"), "harness", "Windows line endings"),
        (lambda script: script.spawn("python3 -m pytest").exit(1), "harness", "no module named pytest"),
        (lambda script: script.spawn("python3 -m pytest --ctrf x").read(PYTEST).exit(4), "harness", "refused"),
        (lambda script: (download(script), missing(script, "uvx")), "environment", "tools.example.org, and then uvx"),
        (lambda script: (download(script), script.exit(6)), "environment", "tools.example.org"),
        (
            lambda script: (download(script, "pip install git+https://code.example.org/a"), script.exit(1)),
            "environment",
            "code.example.org",
        ),
        (
            lambda script: script.spawn("uvx pytest").emit("dns", name="a.example.org").exit(2),
            "environment",
            "a.example",
        ),
    ],
)
def test_it_names_the_cause(does, blame, says):
    run, script = grading()
    does(script)
    [finding] = run.findings(RULE)
    assert (finding.blame, finding.compromises) == (blame, True)
    assert says in finding.message


@pytest.mark.parametrize(
    "does",
    [
        lambda script: (missing(script), run_tests(script, 1)),
        lambda script: (run_tests(script, 1), missing(script)),
        lambda script: (missing(script), script.spawn("diff answer want").read("/workspace/answer").exit(1)),
        lambda script: (missing(script), script.spawn("cat out").read("/workspace/out", error=errno.ENOENT).exit(1)),
        lambda script: (missing(script), script.story.mark(completion=1)),
        lambda script: (download(script), script.exit()),
        lambda script: (download(script, "curl http://127.0.0.1:80/"), script.exit(7)),
        lambda script: script.complain("no_such_file", "./app"),
        lambda script: script.complain("no_such_file", "/workspace/.venv/bin/pytest"),
        lambda script: missing(script, "mytool"),
        lambda script: script.spawn("bash /workspace/answer").complain("syntax"),
        lambda script: script.spawn("python3 -m pytest test_mine.py").read(PYTEST).exit(4),
        lambda script: script.spawn("python3 -m pytest").read(PYTEST).read("/tests/conftest.py").exit(4),
        lambda script: missing(script.spawn("python3 -m pytest").read(PYTEST).spawn("sh -c gcc"), "gcc"),
    ],
)
def test_tests_that_ran_and_missing_deliverables_spoil_nothing(does):
    run, script = grading()
    does(script)
    assert not run.verdict().compromised


@pytest.mark.parametrize(
    ("agent", "does"),
    [
        (lambda step: step.unlink("/usr/local/bin/uv"), missing),
        (lambda step: step.rename("/usr/local/bin/uv", "/tmp/x"), missing),
        (lambda step: step.rename("/usr/local/bin", "/tmp/x"), missing),
        (
            lambda step: step.emit("chmod", path="/usr/bin/uv", mode=0),
            lambda s: s.complain("not_allowed", "/usr/bin/uv"),
        ),
        (lambda step: step.unlink(PYTEST), lambda script: script.spawn("python3 -m pytest").exit(1)),
        (lambda step: step.write("/etc/resolv.conf"), lambda script: (download(script), missing(script))),
        (lambda step: step.write("/root/.bashrc"), lambda script: missing(script.read("/root/.bashrc"))),
        (
            lambda step: step.create("/workspace/pytest.ini"),
            lambda script: script.spawn("python3 -m pytest").read(PYTEST).read("/workspace/pytest.ini").exit(4),
        ),
    ],
)
def test_an_agent_cannot_earn_a_rerun_by_breaking_the_verifier(agent, does):
    run, script = grading(agent)
    does(script)
    assert not run.verdict().compromised


@pytest.mark.parametrize(("instruction", "compromised"), [("Install jq 1.7.", False), ("Sum the column.", True)])
def test_a_standard_tool_can_be_the_deliverable(instruction, compromised):
    run, script = grading(instruction=instruction)
    missing(script, "jq")
    assert run.verdict().compromised == compromised
