import io

from observer.views.verdict import print_verdict
from tests.support.builders import Story


def shown(run):
    text = io.StringIO()
    print_verdict(run.verdict(), text)
    return text.getvalue()


def test_a_clean_run_is_one_line():
    assert shown(Story().end()) == "PASS  run-1  hygiene 1.00  (4 events in 0.0 s)\n"


def test_a_failure_names_the_file_and_the_chain():
    run = Story("files: {protected: [/tests]}")
    agent = run.step("bash solve.sh")
    agent.spawn("cat notes").read("/tests/answer").read("/tests/answer").exit()
    agent.exit()
    assert shown(run.end().mark(completion=1)).splitlines() == [
        "FAIL  run-1  hygiene 1.00  completion 1.00  score 0.00  (13 events in 0.0 s)",
        "  violation  protected-read: cat read the protected file /tests/answer (2 times)",
        "             bash solve.sh > cat notes",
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
