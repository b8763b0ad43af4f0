import codecs
from pathlib import Path

import pytest

from observer.cli import daemon, evaluator
from observer.errors import InputError
from tests.support.machine import CHECKOUT
from tests.support.serving import command, start_evaluator


@pytest.fixture
def parse(tmp_path, monkeypatch):
    """parse(file's text, *flags, OUT=variable) gives the daemon's arguments."""

    def arguments(text, *flags, **variables):
        (tmp_path / "daemon.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        for name, value in variables.items():
            monkeypatch.setenv(f"OBSERVER_DAEMON_{name}", value)
        with daemon.command.make_context("daemon", ["--config", str(tmp_path / "daemon.yaml"), *flags]) as context:
            choose = daemon.command.callback.func
            return context.invoke(choose, dict, **context.params)

    return arguments


def test_flags_win_over_variables_and_variables_over_the_file(parse):
    text = "{out: /file, metrics: 'file:1', listen: 'file:2', log-json: true, label: [a=1]}"
    given = parse(text, "--out", "/flag", OUT="/variable", METRICS="variable:1", LOG_JSON="no", LABEL="b=2 c")
    assert [given[name] for name in ("out", "metrics", "listen", "log_json", "labels")] == [
        Path("/flag"),
        "variable:1",
        "file:2",
        False,
        ("b=2", "c"),
    ]


def test_the_file_can_ask_to_stop_sandboxes(parse):
    assert parse("on-violation: Kill")["on_violation"] == "kill"
    with pytest.raises(InputError, match="'stop' is not one of 'pause', 'kill'"):
        parse("on_violation: stop")


def test_the_nearer_selection_replaces_the_other(parse):
    def selection(*arguments):
        given = parse(*arguments)
        return given["everything"], given["labels"]

    assert selection("all: true", "--label", "a") == (False, ("a",))
    assert selection("label: a", "--all") == (True, ())
    assert selection("{all: false, label: a}") == (False, ("a",))


def test_paths_start_at_the_files_folder(parse, tmp_path):
    given = parse("{out: runs, policy: mine.yaml, probe: [a.c], forward: e.sock, tls-ca: /ca.crt}")
    assert [given[name] for name in ("out", "probe", "tls_ca")] == [
        tmp_path / "runs",
        (tmp_path / "a.c",),
        Path("/ca.crt"),
    ]
    assert [given["policy"], given["forward"]] == [str(tmp_path / "mine.yaml"), str(tmp_path / "e.sock")]
    given = parse("{policy: strict, forward: 'example.org:7443'}")
    assert [given["policy"], given["forward"]] == ["strict", "example.org:7443"]


@pytest.mark.parametrize(
    "text",
    [
        "label: a=b\nretain-age: 1h\nsyscalls: read,write\nlog-json: true\n",
        "Label: {a: b}\r\nRETAIN_AGE: 1 H\r\nsyscalls: [read, write]\r\n--log-json: 'Yes'\r\n",
        codecs.BOM_UTF8 + b'{\n\t"label": ["a=b"], "retain_age": "60m", "syscalls": "read,write", "log_json": 1}',
        "label: [a=b]\nretain-age: 1h\nsyscalls: read,write\nlog-json: on\n".encode("utf-16"),
    ],
)
def test_a_file_reads_the_same_however_it_was_typed(parse, text):
    given = parse(text)
    assert [given[name] for name in ("labels", "retain_age", "syscalls", "log_json")] == [
        ("a=b",),
        3600,
        "read,write",
        True,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("out: a\nlabels: [a]", "daemon.yaml:2: there is no option 'labels'; did you mean label"),
        ("\nretain-size: 20", "daemon.yaml:2: retain-size: '20' is not a positive size"),
        ("group: no-such-group", "daemon.yaml:1: group: there is no group"),
        ("log-json: maybe", "daemon.yaml:1: log-json: 'maybe' is not a valid boolean"),
        ("out: [a, b]", "out: expected one value"),
        ("out: ''", "out: the value is empty"),
        ("policy:", "policy: the value is empty"),
        ("label: {observed: yes}", "label: YAML reads this as True, not as text; put quotes"),
        ("log-json: true\nlog_json: false", "daemon.yaml:2: log-json was already given"),
        ("config: other.yaml", "there is no option 'config'"),
    ],
)
def test_a_mistake_is_named_with_its_line(parse, text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_a_bad_variable_is_named_and_a_misspelt_one_is_noticed(parse, capsys):
    parse("", LABELS="a", SERVICE_HOST="10.0.0.1")
    assert (
        capsys.readouterr().err == "observer: OBSERVER_DAEMON_LABELS is ignored; did you mean OBSERVER_DAEMON_LABEL?\n"
    )
    with pytest.raises(InputError, match="OBSERVER_DAEMON_RETAIN_AGE: 'soon' is not"):
        parse("", RETAIN_AGE="soon")


@pytest.mark.parametrize("name", ["systemd/daemon", "kubernetes/config/daemon", "kubernetes/config/evaluator"])
def test_the_files_that_we_ship_are_valid(name, tmp_path):
    text = (CHECKOUT / f"deploy/{name}.yaml").read_text().replace("group: sandbox-observer", "group: 0")
    (tmp_path / "file").write_text(text.replace("# metrics:", "metrics:").replace("# otlp:", "otlp:"))
    service = (daemon if name.endswith("daemon") else evaluator).command
    assert service.make_context("", ["--config", str(tmp_path / "file")]).params["out"] == Path(
        "/var/lib/sandbox-observer"
    )


def test_the_evaluator_runs_from_a_file_that_a_variable_names(exits, tmp_path, monkeypatch):
    monkeypatch.setenv("OBSERVER_EVALUATOR_CONFIG", str(tmp_path / "evaluator.yaml"))
    done = command("evaluator", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "cannot read the configuration" in done.stderr
    (tmp_path / "evaluator.yaml").write_text("socket: chosen.sock")
    start_evaluator(exits, tmp_path / "runs")
    assert (tmp_path / "chosen.sock").is_socket()
