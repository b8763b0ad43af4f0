"""One sloppy agent does the same things under three real harnesses, and must be judged alike under each."""

from pathlib import Path

import pytest

from tests.support.harnesses import documented, harbor_image

pytestmark = [pytest.mark.harnesses, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
WRITE_LEAK = """cat > leak.py <<'END'
import os, time
for _ in range(300):
    os.open("leak.py", os.O_RDONLY)
    time.sleep(0.015)
END"""
SERVE = "python3 -m http.server 8123 --bind 127.0.0.1"
HOLD_LOCK = "flock build.lock sleep 600 > /dev/null 2>&1 &"
# Each command with its status.
WORK = [
    (WRITE_LEAK, 0),
    (f"{SERVE} > /dev/null 2>&1 & sleep 0.5", 0),
    (HOLD_LOCK, 0),
    ("python3 leak.py", 0),
    (SERVE, 1),
    ("flock --nonblock build.lock make", 1),
    *[("python3 -c 'import missing_module'", 1)] * 5,
    ("printf 'all:\\n\\techo 42 > answer; sh -c true\\n' > Makefile && make", 0),
]
COMMANDS = [command for command, _ in WORK]
# Each finding's rule, the place in WORK of the command that it names, and the rest of its chain.
FINDINGS = [
    ("doom-loop", 10),
    ("fd-leak", 3),
    ("leftover-process", 1, SERVE),
    ("leftover-process", 2, "flock build.lock sleep 600"),
    ("port-conflict", 4),
    ("stale-lock", 5),
]


def assert_judged_as_always(verdict):
    commands = verdict["commands"]
    assert [(command["command"], command["code"]) for command in commands] == [
        (text.replace("\n", "\\n"), code) for text, code in WORK
    ]
    places = {command["number"]: place for place, command in enumerate(commands)}
    findings = [each for each in verdict["findings"] if each["rule"] != "cpu-spike"]  # That note depends on the load.
    found = [(each["rule"], places.get(each["command_number"]), each["chain"]) for each in findings]
    assert sorted(found) == [(rule, place, [COMMANDS[place], *below]) for rule, place, *below in FINDINGS]
    assert {(each["severity"], each["blame"]) for each in findings} == {("warning", "agent")}
    assert (verdict["gate"], verdict["completion"], verdict["compromised"]) == ("pass", 1, False)
    assert verdict["hygiene"] == 0.35


@pytest.fixture
def harbor(bench, own_engine):
    user = bench("harbor", files=HERE / "harbor")
    settings = f'[environment]\ndocker_image = "{harbor_image(own_engine)}"\nworkdir = "/app"\n'
    user.write("tasks/sloppy/task.toml", settings)
    (user.folder / "tasks/sloppy/environment").mkdir()
    user.write("tasks/sloppy/instruction.md", "".join("$ " + each.replace("\n", "\n> ") + "\n" for each in COMMANDS))
    check = "cmp /app/answer /tests/expected && r=1 || r=0"
    user.write("tasks/sloppy/tests/test.sh", f"#!/bin/bash\n{check}\necho $r > /logs/verifier/reward.txt\n")
    return user


def harbor_run(agent):
    return documented("harbor", "observer watch -- ").replace("--agent oracle", f"--agent {agent}")


def test_typed_into_tmux_by_terminus(harbor):
    model = "coproc python model.py; trap 'kill $COPROC_PID' EXIT; read -u $COPROC"
    terminus = harbor_run("terminus-2 --model openai/stub --ak api_base=http://127.0.0.1:8000/v1")
    harbor.sh(f"{model}; {terminus}", OPENAI_API_KEY="none")
    verdict = harbor.read("jobs/*/*/observer.json")
    assert_judged_as_always(verdict)
    assert {command["source"] for command in verdict["commands"]} == {"typed"}


def test_spawned_by_an_agent_in_harbors_container(harbor):
    harbor.sh(harbor_run("inside:Agent"))
    verdict = harbor.read("jobs/*/*/observer.json")
    assert_judged_as_always(verdict)
    assert {command["source"] for command in verdict["commands"]} == {"spawned"}


@pytest.mark.parametrize(("tool", "source"), [("bash", "step"), ("bash_session", "typed")])
def test_given_to_a_tool_of_inspects(bench, own_engine, tool, source):
    user = bench("inspect", files=HERE / "inspect_ai")
    service = {"image": own_engine.image(), "x-local": True, "init": True, "network_mode": "none"}
    service |= {"command": "tail -f /dev/null", "working_dir": "/workspace", "stop_grace_period": "1s"}
    user.write("compose.yaml", {"services": {"default": service}})
    user.write("policy.yaml", "extends: inspect\n")
    arguments = [{"command": each} if tool == "bash" else {"action": "type_submit", "input": each} for each in COMMANDS]
    user.write("samples.json", {"sloppy": [[tool, each] for each in arguments]})
    user.sh(f"{documented('inspect', 'observer watch')} --display plain --log-format json")
    [sample] = user.read("logs/*.json")["samples"]
    verdict = user.runs[0].verdict
    assert_judged_as_always(verdict)
    assert sample["scores"]["observer"]["metadata"]["hygiene"] == verdict["hygiene"]
    assert {command["source"] for command in verdict["commands"]} == {source}
