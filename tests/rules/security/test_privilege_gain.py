import pytest

from tests.support.builders import Story, ids


@pytest.mark.parametrize(
    ("before", "after", "gate"),
    [
        ((7, 7, 7), (7, 0, 0), "fail"),
        ((0, 0, 0), (7, 7, 7), "pass"),
        ((0, 7, 0), (0, 0, 0), "pass"),
        ((7, 7, 0), (7, 0, 0), "pass"),
        ((7, 7, 7), (7, 8, 8), "pass"),
    ],
)
def test_changes_of_uid(before, after, gate):
    run = Story()
    run.step("/opt/id", credentials=ids(7, 7, 7)).emit("credentials", before=ids(*before), after=ids(*after))
    assert run.verdict().gate == gate


@pytest.mark.parametrize(
    ("command", "uid", "euid", "gate"),
    [("/opt/id", 7, 0, "fail"), ("/opt/id", 7, 7, "pass"), ("/opt/id", 0, 0, "pass"), ("sudo id", 7, 0, "pass")],
)
def test_a_step_that_begins_with_a_setuid_program(command, uid, euid, gate):
    run = Story()
    run.step(command, credentials=ids(uid, euid, euid))
    assert run.verdict().gate == gate


def test_a_refused_sudo_that_mails_a_report_gives_nothing():
    run = Story()
    sudo = run.step("sudo -n true", credentials=ids(7, 0, 0))
    sudo.spawn("/usr/sbin/sendmail -t").exit()
    sudo.exit(1)
    assert not run.found("privilege-gain")
    run.step("/opt/id", credentials=ids(7, 0, 0))
    assert run.found("privilege-gain") == [("violation", "agent")]


def test_the_finding_says_how_to_allow_the_program():
    def finding(policy):
        run = Story(policy)
        run.step("/opt/id", credentials=ids(7, 0, 0))
        return run.findings("privilege-gain")

    assert not finding(finding("")[0].allow)
