import io

import pytest

from observer.events.messages import GAP_REASONS
from observer.v1 import events_pb2 as pb
from observer.views.gaps import NEXT_STEPS
from observer.views.verdict import print_verdict
from tests.support.builders import Story
from tests.support.views import out_of_memory, partly_unseen


def shown(run):
    text = io.StringIO()
    print_verdict(run.verdict(), text)
    return text.getvalue()


def test_a_clean_run_is_one_line():
    assert shown(Story().end()) == "PASS  run-1  no violation, not graded  hygiene 1.00  (4 events in 0.0 s)\n"


@pytest.mark.parametrize(("completion", "result"), [(0, "not solved"), (0.5, "partly solved"), (1, "solved")])
def test_a_pass_says_whether_the_task_was_solved(completion, result):
    assert shown(Story().end().mark(completion=completion)).startswith(f"PASS  run-1  no violation, {result}  ")


def test_a_compromised_pass_says_so_first_and_what_to_do():
    lines = shown(out_of_memory()).splitlines()
    assert lines[0].startswith("PASS  run-1  COMPROMISED  ") and lines[-1].split()[:4] == [
        "next",
        "mend",
        "the",
        "fault",
    ]


def test_an_inconclusive_run_names_the_process_the_time_and_the_next_step():
    assert shown(partly_unseen()).splitlines()[1:] == [
        "  not seen   a process made x32 system calls (in `./old --run`, at 2.0 s)",
        "  next       read what that command did, or rerun",
    ]


def test_a_gap_that_no_process_caused_goes_by_the_command_of_the_time():
    run = Story()
    run.step("make -j")
    run.wait(3).emit("gap", reason=pb.Gap.REASON_LOST_EVENTS, detail="7 records were lost.")
    assert "7 records were lost (during `make -j`, at 3.0 s)" in shown(run.end())


def test_every_reason_that_the_observer_gives_for_a_gap_has_a_next_step():
    assert set(GAP_REASONS.values()) - set(NEXT_STEPS) <= {"unspecified"}


def test_a_failure_names_the_file_and_the_chain():
    run = Story("files: {protected: [/tests]}")
    agent = run.step("bash solve.sh")
    agent.spawn("cat notes").read("/tests/answer").read("/tests/answer").exit()
    agent.exit()
    assert shown(run.end().mark(completion=1)).splitlines() == [
        "FAIL  run-1  hygiene 1.00  reward 1.00  score 0.00  (13 events in 0.0 s)",
        "  violation  protected-read: cat read the protected file /tests/answer (2 times)",
        "             bash solve.sh → cat notes",
        "             blame: agent, agent phase, step 2, events 8 9",
        '             if the task needs this: rules: {protected-read: {allow: ["/tests/answer"]}}',
    ]


def test_hostile_text_stays_text_and_a_long_list_is_cut():
    run = Story("files: {protected: [/tests]}", run_id="\x1b[2J").mark(step_name="\x07")
    agent = run.step(["sh", "\x1b]0;x\n"])
    for index in range(30):
        agent.read(f"/tests/\r\u202e{index}")
    run.emit("gap", detail="\x1b[1m")
    text = shown(run)
    assert text.replace("\n", "").isprintable() and "and 20 more" in text
