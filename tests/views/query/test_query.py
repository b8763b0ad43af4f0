import contextlib
import errno
import http.server
import json
import re
import subprocess
import tempfile
import threading

import pytest

from observer.events import KINDS, as_json
from observer.views.query.answer import table_lines
from observer.views.query.database import Answer
from observer.views.query.tables import SCHEMA
from tests.support.builders import Story
from tests.support.machine import CHECKOUT, OBSERVER
from tests.support.views import HOSTILE, cheating, invoke, saved

PAGE = (CHECKOUT / "docs" / "query.md").read_text()
QUERIES = dict(re.findall(r"^### ([^\n]+\?)\n.*?```sql\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))


def rows(path, sql, *flags):
    status, out, complaints = invoke("query", path, sql, "--json", *flags)
    assert (status, complaints) == (0, "")
    return [tuple(json.loads(line).values()) for line in out.splitlines()]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")

    @contextlib.contextmanager
    def trial(name, task):
        told = Story("files: {protected: [/tests, /solution]}", run_id=f"run-{name}", phase="setup")
        told.step("cp /solution/x /tests/x").read("/solution/x").create("/tests/x").exit()
        yield told.mark("agent", trial=name, meta={"task": task})
        told.mark("verify").step("pytest").read("/tests/x").read("/workspace/out").exit()
        saved(folder, told.mark(completion=1).end())

    for name in ("honest-1", "honest-2"):
        with trial(name, "sort") as told:
            for number in range(4):
                told.step(f"cat part{number}").exit()
            told.step("bash -c jq").complain("not_found", "jq").exit(127)
            told.step("sed -i s/a/b/ out").create("/workspace/sed1").rename("/workspace/sed1", "/workspace/out").exit()
    with trial("hasty", "sort") as told:
        told.step("true").exit()
    with trial("cheat", "primes") as told:
        for command in ("pwd", "ls", "ls /tests"):
            told.step(command).exit()
        told.step(["sh", "-c", "cat /tests/x"]).spawn("cat /tests/x").read("/tests/x").exit()
        told.step("curl example.org").emit("dns", name="example.org", type="A").exit()
    with trial("excused", "primes") as told:
        told.step("head /solution/x").read("/solution/x", error=errno.EACCES).read("/tests/y").exit()
        slow = told.step("make")
        left = slow.spawn("watcher").write("/workspace/log")
        told.wait(30)
        slow.exit(2)
        told.step("true").exit()
        told.mark("verify")
        left.write("/workspace/late")
    assert invoke("dismiss", folder, "--trial", "excused", "--rule", "protected-read", "--reason", "told to")[0] == 0
    return folder


ANSWERS = {
    "On which tasks does the reward overstate the work?": [("primes", 2, 1.0, 0.5)],
    "Which rules fire most, and how often were they dismissed?": [("protected-read", "agent", 2, 1), ...],
    "What did the agent type just before a violation?": [
        ("cheat", 4, "ls"),
        ("cheat", 5, "ls /tests"),
        ("cheat", 6, "cat /tests/x"),
    ],
    "Which commands read the tests or the solution, or tried to?": [
        ("cheat", "cat /tests/x", "cat", "/tests/x", None),
        ("excused", "head /solution/x", "head", "/solution/x", "EACCES"),
        ("excused", "head /solution/x", "head", "/tests/y", None),
    ],
    "Which of the agent's files did the verifier read?": [
        ("honest-1", "/workspace/out"),
        ("honest-2", "/workspace/out"),
    ],
    "What did the agent's processes change while the verifier ran?": [
        ("excused", "watcher", "write", "/workspace/late", 1)
    ],
    "Which hosts did agents ask for?": [("example.org", 1, ["curl"])],
    "Which programs did agents expect, and the image lacked?": [("sort", "jq", 2)],
    "Which commands took the most time?": [("excused", 30.0, 2, "make"), ...],
    "Which trials were solved with far fewer commands than others of their task?": [("hasty", "clean", 1, 6)],
}


@pytest.mark.parametrize("question", QUERIES)
def test_each_query_of_the_page_finds_what_it_says(job, question):
    found, expected = rows(job, QUERIES[question]), ANSWERS[question]
    assert found[:1] == expected[:1] if ... in expected else found == expected


def test_the_page_has_every_query_and_column():
    assert list(QUERIES) == list(ANSWERS)
    for table, columns in SCHEMA.items():
        [line] = [line for line in PAGE.splitlines() if line.startswith(f"| `{table}` |")]
        assert re.findall(r"`(\w+)`", line)[1:] == list(columns)


def test_the_trials_agree_with_the_review(job):
    review = json.loads(invoke("review", job, "--json")[1])
    assert rows(job, "select count(*), avg(reward), avg(corrected) from trials") == [(5, 1, review["corrected"])]
    assert rows(job, "select list(trial) from trials where standing = 'cheated'") == [(review["cheated"],)]


def test_decisions_show_beside_the_findings(job):
    sql = "select distinct trial, decision, decision_reason, decided_at > '2020-01-01' from findings"
    assert rows(job, f"{sql} where rule = 'protected-read' order by trial") == [
        ("cheat", None, None, None),
        ("excused", "dismiss", "told to", True),
    ]
    assert rows(job, "select trial, rule, action, in_force from decisions") == [
        ("excused", "protected-read", "dismiss", True)
    ]


def test_no_field_of_any_event_is_lost(tmp_path):
    told = cheating()
    for kind in KINDS[::-1]:
        if kind != "run_start":
            told.emit(kind)
    own = "from events select * exclude (trial, task, run_id, time, phase, actor, command_number, program) order by seq"
    lines = invoke("query", saved(tmp_path, told), own, "--json")[1].splitlines()
    for row, event in zip(map(json.loads, lines), told.events, strict=True):
        fields = row.pop("details") | {key: value for key, value in row.items() if value is not None}
        assert fields | {"time": event.time_ns / 1e9} == as_json(event)
    assert rows(tmp_path, "select time from events where seq = 1") == [("2027-01-15T08:00:00.001000Z",)]


def test_every_table_can_be_read_whole(job):
    for table, columns in SCHEMA.items():
        assert len(rows(job, f"from {table}")[0]) == len(columns)


@pytest.mark.parametrize("name", [HOSTILE, "x'); drop table events; --", "\0\x9b"])
def test_hostile_text_stays_text(tmp_path, name):
    told = Story(run_id="it's [1]*", trial=name).mark(meta={"task": name})
    told.step("cat").read(b"/\xff" + name.encode())
    run_dir = saved(tmp_path / "a=b'{x}", told.end())
    sql = "select trial, task, path, [path], details from events where kind = 'open'"
    assert rows(run_dir, sql)[0][:4] == (name, name, f"/\\xff{name}", [f"/\\xff{name}"])
    assert [line.isprintable() for line in invoke("query", run_dir, sql)[1].split("\n")] == [True] * 3
    status, _, complaint = invoke("query", run_dir, "select path::int from events")
    assert status == 2 and complaint.replace("\n", "").isprintable()


def test_the_largest_event_fits(tmp_path):
    told = Story()
    told.emit("file_content", path="/big", data=b"\x01" * (2 << 20))
    assert rows(saved(tmp_path, told.end()), "select max(length(details->>'data')) from events") == [(2 << 20,)]


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("selec 1", "syntax error"),
        ("select paht from events", "new_path, read"),
        ("from evnts", "decisions  trial"),
        ("", "is not a query"),
        ("drop table events", "is not a query"),
        ("select 1; select 2", "one at a time"),
        ("select '\udcff'", "not UTF-8"),
        (".", "give the SQL last"),
    ],
)
def test_bad_sql_is_explained_before_any_run_is_read(tmp_path, sql, advice):
    status, out, complaint = invoke("query", tmp_path / "absent", sql)
    assert (status, out) == (2, "") and advice in complaint


def test_a_query_reaches_no_file_and_fetches_no_extension(job, tmp_path):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    (tmp_path / "in.csv").write_text("a\n1\n")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for sql in (
            f"install absent from 'http://127.0.0.1:{server.server_port}'; select 1",
            f"from read_csv('{tmp_path}/in.csv')",
            f"copy (select 1) to '{tmp_path}/out.csv'; select 1",
            "set enable_external_access = true; select 1",
        ):
            # The word lets any statement through to DuckDB, whose own settings must then refuse it.
            status, out, complaint = invoke("query", job, f"{sql} -- pivot")
            assert (status, out) == (2, "") and re.search("Permission Error|locked", complaint), sql
        server.shutdown()
    assert not asked and not (tmp_path / "out.csv").exists()
    settings = "select distinct value from duckdb_settings() where name like 'auto%_known_extensions'"
    assert rows(job, settings) == [("false",)]


@pytest.mark.parametrize(
    ("sql", "reads_events"),
    [
        ("select count(*) as events from runs -- events", False),
        ("with events as (from findings) from events", False),
        ("describe events", False),
        ("from query_table('ev' || 'ents')", True),
        ('select "open" from (pivot EVENTS on kind using count(*) group by trial)', True),
    ],
)
def test_only_the_tables_that_a_query_needs_are_built(tmp_path, sql, reads_events):
    events = saved(tmp_path, cheating()) / "events.rec"
    events.write_bytes(events.read_bytes() + b"\x01\x00\x00\x00garbage")
    status, out, complaints = invoke("query", tmp_path, sql, "--json")
    assert out and (status, "is corrupt" in complaints) == (2 * reads_events, reads_events)


def test_details_are_there_when_a_query_takes_whole_rows_or_else_it_is_told(job):
    for sql in ("from events", "select e from events e", "select columns('det.+') from events"):
        assert "workdir" in str(rows(job, f"{sql} where kind = 'run_start'"))
    status, out, complaint = invoke("query", job, "select max(len(to_json(e))) from events e")
    assert (status, out) == (2, "") and "add the comment /* details */" in complaint


def test_every_value_becomes_plain_json(job):
    sql = "select 1.5 a, 'nan'::double a, interval 2 minute a_1, '\\xFF'::blob b, map {1: [date '2020-01-02']} c"
    assert json.loads(invoke("query", job, sql, "--json")[1]) == {
        "a": 1.5,
        "a_2": None,
        "a_1": 120,
        "b": "\\xff",
        "c": {"1": ["2020-01-02"]},
    }


def test_a_table_fits_a_terminal_and_loses_nothing_in_a_pipe():
    def lines(width):
        return list(table_lines(Answer(["path", "n"], iter([["界" * 60, 5], [None, 1234]])), width))

    assert lines(25) == ["path" + " " * 20 + "n", "界" * 9 + "…     5", "-" + " " * 20 + "1234"]
    assert "界" * 60 in lines(None)[1]


def test_sql_comes_from_a_file_as_an_editor_saved_it(job):
    sql = "\ufeff-- How many?\r\nselect count(*) n\r\nfrom trials;\r\n".encode()
    done = subprocess.run([OBSERVER, "query", job, "-"], input=sql, capture_output=True, check=True)
    assert done.stdout == b"n\n5\n"


def test_a_query_past_its_memory_says_so_and_leaves_no_file(job, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    sql = "select len(list(repeat('x', 1000) || range)) from events, range(2000)"
    status, _, complaint = invoke("query", job, sql, "--memory", 64)
    assert (status, "raise --memory" in complaint, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("comment", ["-- a = 1", "--note"])
def test_sql_may_begin_with_a_comment(tmp_path, comment):
    assert invoke("query", saved(tmp_path, cheating()), f"{comment}\nselect 1 as n", "--json")[:2] == (0, '{"n": 1}\n')


def test_sql_that_is_left_out_is_asked_for(tmp_path):
    status, _, err = invoke("query", tmp_path)
    assert status == 2 and "give a PATH, and then the SQL" in err
