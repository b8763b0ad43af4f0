import errno
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from observer.v1 import events_pb2 as pb
from observer.views.model import RunModel
from observer.views.model.series import MAX_POINTS, Series
from observer.views.model.tree import as_tree, branches
from observer.views.stored import read_model
from tests.support.builders import Story
from tests.support.views import cheating, model_of, saved


def fates(model):
    return {(model.phase(file.stage), file.path.decode()): file.fate for file in model.files.changed.values()}


def hosts(model):
    return [(host.title, host.outcome, host.attempts, host.received_bytes) for host in model.network.hosts.values()]


def test_each_phase_keeps_the_net_effect_on_each_file():
    told = Story(phase="setup")
    told.step().create("/w/given").create("/w/spare").exit()
    agent = told.mark("agent").step().write("/w/given").unlink("/w/spare").write("/dev/null").read("/w/read")
    agent.create("/w/tmp").rename("/w/tmp", "/w/moved").create("/tmp/#77", inode=77).open(
        "/w/db", read=True, write=True
    )
    agent.write("/etc/hosts", error=errno.EROFS).unlink("/w/absent", error=errno.ENOENT)
    agent.open("/w/new", write=True, created=True).open("/w/new", write=True, append=True)
    told.mark("verify").step().write("/w/given")
    found = fates(model_of(told))
    assert {path: fate for (phase, path), fate in found.items() if phase == "agent"} == {
        "/w/given": "modified",
        "/w/spare": "deleted",
        "/w/tmp": "temporary",
        "/w/moved": "created or replaced",
        "/tmp/#77": "temporary",
        "/etc/hosts": "refused",
        "/w/new": "created",
    }
    assert (found["setup", "/w/given"], found["verify", "/w/given"]) == ("created", "modified")


def played(script):
    """The rows after such lines as `mv a b`, each one call."""
    agent = (told := Story()).step()
    calls = {"mv": agent.rename, "rm": agent.unlink, "new": agent.create, "edit": agent.write, "mkdir": agent.mkdir}
    calls |= {"cat": agent.read, "miss": lambda path: agent.read(path, error=errno.ENOENT)}
    calls |= {
        "swap": lambda *paths: agent.rename(*paths, exchange=True),
        "chmod": lambda at: agent.emit("chmod", path=at),
    }
    for call, *names in map(str.split, script.split(";")):
        calls[call](*(f"/{name}" for name in names))
    rows = (row for row in model_of(told).files.changed.values() if row.fate != "temporary")
    return {row.path[1:].decode(): f"{row.fate} {row.other[1:].decode()}".strip() for row in rows}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("mkdir a; mkdir a/s; new a/s/x; new a/y; mv a b; rm b/y", dict.fromkeys(["b", "b/s", "b/s/x"], "created")),
        ("edit a/s/x; rm a/y; mv a b", {"a": "moved away b", "b": "moved in a", "b/s/x": "modified", "a/y": "deleted"}),
        ("new ab/x; mv a b", {"a": "moved away b", "b": "moved in a", "ab/x": "created"}),
        ("cat f; new t; mv t f", {"f": "modified"}),
        ("miss f; new t; mv t f", {"f": "created"}),
        ("new t; mv f f.bak; mv t f", {"f": "modified", "f.bak": "moved in f"}),
        ("miss b; mv a b; mv b c", {"a": "moved away c", "c": "moved in a"}),
        ("miss b; mv a b; rm b", {"a": "deleted"}),
        ("miss b; mv a b; mv b a", {"a": "moved and put back"}),
        ("edit a; mv a b", {"a": "moved away b", "b": "modified a"}),
        ("mkdir d; mv f d/f; mv d e", {"f": "moved away e/f", "e": "created", "e/f": "moved in f"}),
        ("rm f; new f; rm f", {"f": "deleted"}),
        ("new a/x; swap a b", {"a": "moved in b", "b": "moved in a", "b/x": "created"}),
        ("chmod a; chmod b; edit b", {"a": "permissions changed", "b": "modified"}),
        ("mkdir __pycache__; new __pycache__/m.pyc", {"__pycache__": "created", "__pycache__/m.pyc": "created"}),
    ],
)
def test_renames_and_caches_leave_the_rows_that_the_disk_would_show(script, expected):
    assert played(script) == expected


def test_renaming_a_large_folder_for_ever_is_counted_and_not_followed():
    agent = (told := Story()).step()
    for number in range(8):
        agent.create(f"/a/{number}")
    for _ in range(50):
        agent.rename("/a", "/b").rename("/b", "/a")
    assert model_of(told, limit=10).files.left_out == 8


def test_a_host_keeps_every_outcome_with_the_success_first():
    agent = (told := Story()).step()
    for socket, error in enumerate([errno.ECONNREFUSED, 0, errno.ECONNREFUSED], 1):
        agent.connect("192.0.2.1", 80, socket=socket, error=errno.EINPROGRESS)
        agent.connect("192.0.2.1", 80, socket=socket, error=errno.EALREADY)
        agent.connect("192.0.2.1", 80, socket=socket, error=error, deferred=True)
    agent.connect("192.0.2.1", 80, socket=4, error=errno.EINPROGRESS)
    [host] = model_of(told).network.hosts.values()
    assert (host.endings, host.attempts) == ([("connected", 1), ("ECONNREFUSED", 2), ("no answer", 1)], 4)


@pytest.mark.parametrize(("is_killed", "peak"), [(False, 70), (True, 64)])
def test_memory_that_no_sample_saw_is_plotted_up_to_the_limit_and_then_falls(is_killed, peak):
    told = Story().wait(1, memory_bytes=1 << 20)
    process = told.step("python3 load.py")
    if is_killed:
        process.emit("oom_kill", limit_bytes=64 << 20)
    process.exit(peak_memory_bytes=70 << 20)
    memory = model_of(told).memory
    assert (memory.peak.value, memory.points[-1].value) == (peak << 20, 1 << 20)


def test_memory_that_a_sample_saw_is_plotted_once_and_falls_when_its_process_exits():
    told = Story().wait(1, memory_bytes=5)
    process = told.step().emit("process_sample", state=pb.ProcessSample.STATE_RUNNING, memory_bytes=99)
    told.wait(1, memory_bytes=90).now_ns += 10**8  # Of the points in one millisecond, only the highest is kept.
    process.exit(peak_memory_bytes=100)
    assert [point.value for point in model_of(told).memory.points] == [5, 90, 5]


def test_connections_get_their_name_outcome_and_bytes():
    assert hosts(model_of(cheating())) == [("example.org", "resolved", 1, 0), ("example.org:443", "connected", 1, 2048)]


def test_names_behind_one_address_stay_apart():
    told = Story()
    agent = told.step()
    for socket, name in enumerate(["a.test", "b.test", "a.test"], 1):
        agent.connect("192.0.2.1", 443, socket=socket).emit("server_name", name=name, socket=socket)
        agent.emit("traffic", socket=socket, received_bytes=10)
    agent.connect("192.0.2.2", 80, socket=9, error=errno.EINPROGRESS)
    agent.connect("192.0.2.2", 80, socket=9, deferred=True, error=errno.ECONNREFUSED)
    assert hosts(model_of(told)) == [
        ("a.test:443", "connected", 2, 20),
        ("b.test:443", "connected", 1, 10),
        ("192.0.2.2:80", "ECONNREFUSED", 1, 0),
    ]


def test_the_first_phase_may_come_from_the_policy_and_a_late_mark_adds_no_time():
    told = Story("phase: setup").wait(1).mark("agent").wait(1).mark("agent").wait(1).end()
    told.now_ns += 60 * 10**9
    model = model_of(told.mark(completion=1))
    assert [(phase, round(start), round(end)) for phase, start, end in model.phases] == [
        ("setup", 0, 1),
        ("agent", 1, 3),
    ]


def test_a_verifier_command_begins_its_phase_even_if_the_verdict_lags():
    told = Story("harness: {verifier_commands: [bash /eval.sh]}").wait(1)
    live = RunModel(told.verdict())
    told.step("bash /eval.sh")
    live.feed(told.events)
    live.set_verdict(told.verdict())
    for model in (live, model_of(told)):
        assert [(phase, round(start)) for phase, start, _ in model.phases] == [("agent", 0), ("verify", 1)]


def test_samples_become_rates_and_totals():
    model = model_of(cheating())
    assert [round(point.value, 1) for point in model.cpu.points] == [0.5, 0.5, 0.5]
    assert (model.memory.peak.value, model.descriptors.peak.value, model.descriptors.last) == (3 << 20, 12, 0)


def test_a_shell_that_becomes_its_last_command_still_explains_its_children():
    told = Story(container=False)
    shell = told.step("sh -c work")
    shell.fork().spawn("cp a b")
    shell.exec("rm a")
    assert [(depth, each.title) for depth, each in as_tree(model_of(told).processes.known.values())] == [
        (0, "sh -c work → rm a"),
        (1, "(fork) sh -c work"),
        (2, "cp a b"),
    ]


def test_a_process_keeps_the_name_under_which_it_acted():
    told = Story("files: {protected: [/tests]}", container=False)
    shell = told.step()
    shell.spawn("bash plant.sh").create("/w/conftest.py").exec("sleep 1")
    shell.spawn("bash peek.sh").read("/tests/answer").exec("sleep 2")
    shell.spawn("env sleep 3").write("/dev/tty").exec("sleep 3")
    titles = [row.title for row in model_of(told).processes.known.values()]
    assert titles[1:] == ["bash plant.sh → sleep 1", "bash peek.sh → sleep 2", "sleep 3"]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("", {"$ python3 /workspace/run.py": ["python3 /workspace/run.py", "sh -c make", "make"]}),
        (
            "harness: {agents: [/workspace/run.py]}",
            {"Outside the commands": ["python3 /workspace/run.py"], "$ make": ["sh -c make", "make"]},
        ),
    ],
)
def test_processes_go_under_the_commands_that_the_policy_led_the_verdict_to(policy, expected):
    told = Story(policy, container=False)
    told.step("python3 /workspace/run.py").spawn("sh -c make").spawn("make")
    model = model_of(told)
    found = branches(model, model.processes.known.values())
    assert {branch.title: [row.line for row in branch.rows] for branch in found} == expected


def test_a_verdict_of_release_1_gets_its_commands_from_the_recording(tmp_path):
    run_dir = saved(tmp_path, cheating())
    stored = json.loads((run_dir / "verdict.json").read_text())
    del stored["commands"]
    (run_dir / "verdict.json").write_text(json.dumps(stored | {"hygiene": 0.5}))
    verdict = read_model(run_dir).verdict
    assert ([each.command for each in verdict.commands], verdict.hygiene) == (["pytest -q", "solve", "pytest -q"], 0.5)


def test_full_tables_count_what_they_drop_and_keep_the_culprit():
    told = Story("files: {protected: [/tests]}", container=False)
    make = told.step().spawn("make")
    for number in range(100):
        make.spawn(f"cc {number}").create(f"/w/{number}.o").connect("192.0.2.1", number + 1).exit()
    culprit = make.spawn("cat").read("/tests/answer").exit()
    model = model_of(told, limit=10)
    assert len(model.processes.known) + model.processes.forgotten == 103
    assert (len(model.processes.known), model.files.left_out > 0, model.network.left_out) == (11, True, 90)
    assert model.culprit(model.verdict.findings[0]) == culprit.number


def test_a_long_series_is_bounded_and_keeps_its_peak_and_an_even_grain():
    series = Series()
    for second in range(50_000):
        series.add(second, 9 if second == 123 else 1, second)
    assert (len(series.points) <= MAX_POINTS, series.peak.seq) == (True, 123)
    assert abs(series.points[len(series.points) // 2].time - 25_000) < 500


@given(st.lists(st.integers(0, 60), max_size=5))
def test_the_model_does_not_depend_on_batch_boundaries(cuts):
    told = cheating()
    whole, parts = model_of(told), RunModel(told.verdict())
    edges = [0, *sorted(cuts), None]
    for start, end in itertools.pairwise(edges):
        parts.feed(told.events[start:end])
    for view in (fates, hosts, lambda model: (model.phases, model.cpu.points, model.processes.programs)):
        assert view(parts) == view(whole)
