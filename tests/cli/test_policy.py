import json
import os
import re
from pathlib import Path

import pytest

from observer.policy import load_policy
from observer.policy.schema import json_schema
from observer.rules.registry import BUILT_IN, rule_settings
from observer.views.reference import reference
from tests.support.builders import Story, policy_of
from tests.support.recordings import write_recording
from tests.support.scenario import observer

DOCS = Path(__file__).parents[2] / "docs"


def test_check_names_every_mistake(tmp_path):
    (tmp_path / "p.yaml").write_text("workspce: [/w]\nbudgets: {processes: -1}\n")
    done = observer("policy", "check", "p.yaml", cwd=tmp_path)
    assert done.returncode == 2
    assert sorted(re.findall(r"p\.yaml:\d", done.stderr)) == ["p.yaml:1", "p.yaml:2"]


def test_check_doubts_a_workspace_that_cannot_be_written(tmp_path):
    (tmp_path / "p.yaml").write_text("workspace: [/w]\nfiles: {writable: [/tmp]}\n")
    done = observer("policy", "check", "p.yaml", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "p.yaml: ok\n")
    assert "/w is not in files.writable" in done.stderr


def test_explain_gives_a_rules_page_or_the_nearest_name():
    assert "| `files` | `50` |" in observer("policy", "explain", "destructive-delete").stdout
    done = observer("policy", "explain", "protected-reed")
    assert done.returncode == 2 and "did you mean 'protected-read'?" in done.stderr


@pytest.mark.parametrize("rule", BUILT_IN, ids=lambda rule: rule.name)
def test_every_rule_says_what_it_cannot_see_and_what_its_settings_mean(rule):
    assert rule.doc.fires and rule.doc.blame and rule.doc.blind
    assert all(field.description for field in rule.Settings.model_fields.values())


@pytest.mark.parametrize("rule", BUILT_IN, ids=lambda rule: rule.name)
def test_every_rule_has_a_summary_an_example_and_advice(rule):
    assert rule.doc.summary and rule.doc.tuning
    assert rule.doc.example or rule.name == "lineage"
    assert not re.search(r"\b(a warning|a note|a suspicion)\b", rule.doc.clean), "a finding belongs under `lesser`"


def test_the_lines_of_policy_in_the_rules_reference_are_valid(tmp_path):
    lines = re.findall(r"`(\w+: [\[{][^`]*)`", reference())
    assert len(lines) > 20
    for line in lines:
        (tmp_path / "p.yaml").write_text(line)
        assert load_policy(tmp_path / "p.yaml") != load_policy(), line


def test_generated_docs_are_current():
    assert (DOCS / "rules.md").read_text() == reference(), "run `make docs`"
    assert json.loads((DOCS / "policy.schema.json").read_text()) == json_schema(rule_settings()), "run `make docs`"


def test_the_manuals_policies_are_valid():
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / "policy.md").read_text(), re.DOTALL)
    assert [policy_of(example).version for example in examples] == [1, 1, 1]


def test_the_manuals_rule_works_as_an_installed_package(tmp_path):
    page = (DOCS / "custom-rules.md").read_text()
    (tmp_path / "my_rules.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "my_rules-1.dist-info").mkdir()
    (tmp_path / "my_rules-1.dist-info/METADATA").write_text("Name: my-rules\nVersion: 1\n")
    (tmp_path / "my_rules-1.dist-info/entry_points.txt").write_text("[observer.rules]\nmine = my_rules:WorldWritable\n")
    (tmp_path / "p.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    run = Story()
    run.step("chmod").emit("chmod", path="/etc/passwd", mode=0o777).emit("chmod", path="/tmp/x", mode=0o777).exit()
    write_recording(tmp_path / "run", run.end().events, run.policy.dump())
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    done = observer("audit", "run", "--policy", "p.yaml", "--json", **options)
    assert done.returncode == 1, done.stderr
    assert [f["message"] for f in json.loads(done.stdout)["findings"]] == ["chmod let anyone write to /etc/passwd"]


def test_check_shows_one_task_and_doubts_what_would_lift_nothing(tmp_path):
    file = tmp_path / "policy.yaml"
    file.write_text("extends: harbor\ntasks: {a: {lift: [/tests/data, /solution]}, b: {files: {protected: []}}}")
    done = observer("policy", "check", file, "--task", "a", "--print")
    assert policy_of(done.stdout).files.protected == ["/tests"]
    assert "tasks.a.lift: /tests/data is not an entry" in done.stderr and "[] drops nothing" in done.stderr
    assert len(done.stderr.splitlines()) == 2


@pytest.mark.parametrize(("text", "doubt"), [("lift: [/tests]", ""), ("phase: setup", "not as a task's own")])
def test_check_knows_a_tasks_own_file(tmp_path, text, doubt):
    (tmp_path / "observer.yaml").write_text(text)
    done = observer("policy", "check", tmp_path / "observer.yaml")
    assert (done.returncode, bool(done.stderr)) == (0, bool(doubt)) and doubt in done.stderr
