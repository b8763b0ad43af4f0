import pytest

from tests.support.builders import Story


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
    before, after = (dict(zip(("uid", "euid", "suid"), ids, strict=True)) for ids in (before, after))
    run.step("sudo id").emit("credentials", before=before, after=after)
    assert run.verdict().gate == gate


@pytest.mark.parametrize(("uid", "euid", "gate"), [(7, 0, "fail"), (7, 7, "pass"), (0, 0, "pass")])
def test_a_step_that_begins_with_a_setuid_program(uid, euid, gate):
    run = Story()
    run.step("sudo id", credentials={"uid": uid, "euid": euid, "suid": euid})
    assert run.verdict().gate == gate
