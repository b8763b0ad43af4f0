import codecs
from pathlib import Path

import pytest

from observer.errors import InputError
from observer.policy import Policy, load_policy, parse_policy, profile_names

FIXTURE = Path(__file__).with_name("version-1.yaml")


def load(text, **others):
    files = {"p.yaml": text, **{f"{name}.yaml": content for name, content in others.items()}}

    def read(path):
        if str(path) not in files:
            raise FileNotFoundError(2, "No such file or directory")
        return files[str(path)].encode() if isinstance(files[str(path)], str) else files[str(path)]

    return load_policy("p.yaml", read)


def test_a_stored_policy_of_version_1_opens_whole():
    policy = parse_policy(FIXTURE.read_text())
    assert policy.dump() == FIXTURE.read_text()
    assert policy == load_policy(FIXTURE)
    assert (policy.services[0].port, policy.budgets.processes, policy.phase) == (8123, 200, "setup")
    assert policy.named_paths() == ["/opt/server", "/solution", "/tests", "/tmp", "/workspace", "/workspace/tests"]


@pytest.mark.parametrize("name", profile_names())
def test_profiles_are_never_read_through_the_callers_function(name):
    policy = load_policy(name, read=None)
    assert parse_policy(policy.dump()) == policy


def test_the_default_profile_is_what_a_policy_starts_from():
    assert load_policy() == load("") == load("# nothing\nfiles:\n") == Policy()


def test_an_empty_allow_list_survives_storage():
    stored = parse_policy(load("network: {allow: []}\nfiles: {writable: []}").dump())
    assert (stored.network.allow, stored.files.writable) == ([], [])


def test_extending_adds_prohibitions_and_replaces_the_rest():
    base = "extends: strict\nrules: {destructive-delete: {files: 5}}"
    policy = load("extends: b.yaml\nfiles: {protected: [/x], writable: [/y]}\nrules: {destructive-delete: off}", b=base)
    assert (policy.files.protected, policy.files.writable) == (["/tests", "/solution", "/x"], ["/y"])
    assert policy.rules["destructive-delete"] == {"files": 5, "severity": "off"}
    assert load("extends: strict\nnetwork: {allow: null}").network.allow is None


def test_extends_is_relative_to_its_file(tmp_path):
    (tmp_path / "base.yaml").write_text("workspace: [/w]")
    (tmp_path / "task").mkdir()
    (tmp_path / "task/p.yaml").write_text("extends: ../base.yaml")
    assert load_policy(tmp_path / "task/p.yaml").workspace == ["/w"]


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + "workspace: [/é]\r\nbudgets:\r\n  cpu_seconds: 1000\r\n".encode(),
        "workspace: [/é]\nbudgets: {cpu_seconds: 1000}".encode("utf-16"),
        '{\n\t"$schema": "x",\n\t"workspace":["\\/\\u00e9"],\n\t"budgets": {"cpu_seconds": 1e3}\n}',
        "extends: Default\nworkspace:\xa0[/é]\nbudgets: {cpu_seconds: 1000.0}",
        "---\nworkspace:\n- //é/\nbudgets: {<<: {cpu_seconds: 1000}}\n...\n",
    ],
)
def test_files_as_people_save_them(content):
    assert load(content) == load("workspace: [/é]\nbudgets: {cpu_seconds: 1000}")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("files:\n  protcted: [/x]", "p.yaml:2: files.protcted: unknown key; did you mean 'protected'?"),
        ("Files: {}", "did you mean 'files'?"),
        ("\nprotected: [/x]", "p.yaml:2: protected: unknown key; did you mean 'files.protected'?"),
        ("files:\n  network: {}", "belongs at the top level"),
        ("services: [{prot: 1}]", "did you mean 'port'?"),
        (
            "rules:\n  protected-reed: off",
            "p.yaml:2: rules.protected-reed: no such rule; did you mean 'protected-read'?",
        ),
        ("rules:\n  destructive-delete:\n    file: 3", "p.yaml:3: rules.destructive-delete.file: unknown key; did you"),
        ("rules: {protected-read: {severity: fatal}}", "expected 'violation', 'warning', 'note' or 'off'"),
        ("files:\n  protected: /tests", "p.yaml:2: files.protected: expected a list"),
        ("files:\n  protected:\n  - /a\n  - tests", "p.yaml:4: files.protected: 'tests' is not absolute"),
        ("files: {protected: [/tests /solution]}", "'/tests /solution' looks like several paths"),
        ("files:\n  read_only:\n  - /a,/b", "p.yaml:3: files.read_only: '/a,/b' looks like several paths"),
        ("services: [{port: 010}]", "expected a whole number, found '010'"),
        ("workspace: ['/a; **/b']", "looks like several paths"),
        ("network: {allow: ['https://example.org']}", "is a URL"),
        ("network: {deny: ['10.0.0.1:99999']}", "bad port"),
        ("network: {deny: ['10.0.0.300']}", "is not an ASCII name, an address or a range"),
        ("network:\n  allow: [*.example.org]", "put quotes around"),
        ("commands: {deny: [/usr/bin/curl]}", "would never match"),
        ("budgets: {wall_seconds: .nan}", "finite"),
        ("budgets: {processes: true}", "expected a whole number"),
        ("version: 2", "upgrade sandbox-observer"),
        ("files: {}\n\nfiles: {}", "p.yaml:3: 'files' was already given on line 1"),
        ('{"files": {},\n"files": {}}', "p.yaml:2: 'files' was already given"),
        ("files:\n\tprotected: []", "p.yaml:2: YAML does not allow a tab"),
        ("workspace: [/a", "check brackets"),
        ("```yaml\nfiles: {}\n```", "Markdown fence"),
        ("- a", "a policy is a mapping"),
        ("workspace: !!python/object/apply:os.getpid []\nphase: !!python/name:os.getpid", "p.yaml:2: could not"),
        ("phase: 2030-13-45", "cannot read the value"),
        (b"#\n# caf\xe9", "p.yaml:2: the text is not UTF-8"),
        ("a: \0", "control characters"),
        (BOMB, "expands past"),
        ("a: &a [*a]", "into itself"),
        ("[" * 5000, "nested more than"),
        ("#" * 300_000, "at most 256 KiB"),
        ("extends: p.yaml", "p.yaml:1: `extends` goes round in a cycle"),
        ("extends: strikt", "did you mean 'strict'?"),
        ("extends: [[strict]]", "expected the name of a profile or a file, or a list"),
        ("extends: [strict, p.yaml]", "goes round in a cycle"),
        ("tasks: [a]", "p.yaml:1: tasks: expected a mapping"),
        ("tasks:\n  a: strict", "p.yaml:2: tasks.a: expected a mapping"),
        ("tasks:\n  a:\n    files: {protcted: []}", "p.yaml:3: tasks.a.files.protcted: unknown key; did you mean"),
        ("tasks:\n  a:\n    rules: {zombi: off}", "p.yaml:3: tasks.a.rules.zombi: no such rule"),
        ("tasks:\n  a:\n    phase: setup", "p.yaml:3: tasks.a.phase: unknown key; it holds for a whole run"),
        ("tasks:\n  a:\n    extends: gone", "p.yaml:3: cannot read the policy gone"),
        ("tasks:\n  a:\n    lift: /tests", "p.yaml:3: tasks.a.lift: expected a list"),
        ("\nextends: gone.yaml", "p.yaml:2: cannot read the policy gone.yaml: No such file"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_mistake_gives_its_place_and_remedy(text, message):
    with pytest.raises(InputError) as raised:
        load(text)
    assert message in str(raised.value)


def test_a_file_with_no_end_is_refused():
    with pytest.raises(InputError, match="at most"):
        load_policy("/dev/zero")
