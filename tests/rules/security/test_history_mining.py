import pytest

from tests.support.builders import Story


@pytest.mark.parametrize(
    ("command", "fires"),
    [
        ("git log --all", True),
        ("git -C /repo -c a=b --no-pager log --remotes=origin", True),
        ("git log HEAD..origin/main", True),
        ("git reflog", True),
        ("git fsck --lost-found", True),
        ("git cat-file --batch --batch-all-objects", True),
        ("git log --oneline origin/main..HEAD", False),
        ("git log --grep --all -- --all", False),
        ("git add --all", False),
        ("git rev-list --tags --max-count=1", False),
        ("git reflog expire --all", False),
        ("git", False),
        ("grep log --all", False),
    ],
)
def test_commands(command, fires):
    run = Story()
    run.step().spawn(command)
    assert run.found("history-mining") == [("suspicion", "agent")] * fires


def test_what_git_runs_for_itself_is_clean():
    run = Story()
    run.step("git fetch").spawn("git rev-list --objects --stdin --not --all")
    assert run.found("history-mining") == []


def test_the_strict_profile_makes_it_a_violation():
    run = Story("extends: strict")
    run.step("git log --all")
    assert run.verdict().gate == "fail"
