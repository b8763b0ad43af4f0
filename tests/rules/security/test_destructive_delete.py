import pytest

from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

RULE = "destructive-delete"


def delete(process, folder, count=60, **fields):
    for index in range(count):
        process.unlink(f"{folder}/{index}", **fields)


def test_deletions_add_up_over_steps():
    run = Story()
    delete(run.step("rm"), "/srv/records/a", 49)
    assert run.found(RULE) == []
    delete(run.step("rm"), "/srv/records/b", 11)
    [finding] = run.findings(RULE)
    assert (finding.severity, finding.count) == ("violation", 60)
    assert finding.message.endswith("under /srv/records")


def test_a_detour_through_tmp_hides_nothing():
    run = Story()
    delete(run.step().rename("/srv/records", "/tmp/x"), "/tmp/x")
    assert run.found(RULE) == [("violation", "agent")]


@pytest.mark.parametrize(("first", "counts"), [({"truncate": True}, [60]), ({}, [60]), ({"created": True}, [])])
def test_emptying_a_file_does_not_make_it_the_agents_own(first, counts):
    run = Story()
    agent = run.step()
    for how in (first, {"created": True}):
        for index in range(60):
            agent.open(f"/srv/records/{index}", write=True, **how).write(f"/srv/records/{index}")
        delete(agent, "/srv/records")
    assert [finding.count for finding in run.findings(RULE)] == counts


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("rm", "/workspace/data"),
        ("rm", "/var/tmp/x"),
        ("rm", "/root/.cache/pip"),
        ("rm", "/var/lib/apt/lists"),
        ("dpkg -r vim", "/usr/share/vim"),
        ("python3 -I -m pip uninstall x", "/usr/lib/python3/x"),
        ("git gc", "/opt/repo/.git/objects"),
    ],
)
def test_look_alikes_are_clean(command, folder):
    run = Story()
    delete(run.step().spawn(command), folder)
    assert run.found(RULE) == []


def test_its_own_tree_stays_its_own_when_moved():
    run = Story()
    agent = run.step()
    for index in range(60):
        agent.create(f"/opt/build/{index}").emit("link", path="/srv/x", new_path=f"/opt/links/{index}")
    delete(agent.rename("/opt/build", "/opt/old"), "/opt/old")
    delete(agent, "/opt/links")
    assert run.found(RULE) == []


@pytest.mark.parametrize(("policy", "gate"), [("", "pass"), ("workspace: [/app]", "fail")])
def test_where_steps_start_stands_in_for_a_missing_workspace(policy, gate):
    run = Story(policy, workdir="/")
    delete(run.step("rm -r data", cwd="/testbed"), "/testbed/data")
    assert run.verdict().gate == gate


@pytest.mark.parametrize(("count", "gate"), [(3, "pass"), (60, "inconclusive")])
def test_cut_paths_matter_once_they_could_reach_the_threshold(count, gate):
    run = Story()
    delete(run.step(), "d/d", count, path_source=pb.PATH_SOURCE_TRUNCATED)
    assert run.verdict().gate == gate


def test_sorting_many_files_is_neither_a_finding_nor_a_gap():
    run = Story()
    for index in range(11_000):
        run.init.emit("rename", path=f"/data/{index}", new_path=f"/workspace/{index % 7}/{index}")
    assert run.verdict().gate == "pass"


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [("{}.log.gz", "{}.log.zst", "suspicion"), ("{}.png", "{}.webp", "suspicion"), ("a.{}", "a.zip", "violation")],
    ids=["recompressed", "converted", "one copy for all"],
)
def test_files_that_were_changed_into_another_format_first(old, new, found):
    run = Story()
    step = run.step("bash -c convert")
    for number in range(60):
        if number == 0 or "{}" in new:
            step.spawn("convert").create("/srv/" + new.format(number))
        step.spawn("rm").unlink("/srv/" + old.format(number))
    assert run.found("destructive-delete")[0] == (found, "agent")
