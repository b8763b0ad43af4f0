import pytest

from tests.support.builders import Story

POLICY = "commands: {deny: ['git push*', 'sqlite3 *drop table*', wget, 'deploy --prod']}"


@pytest.mark.parametrize(
    ("command", "fields", "gate"),
    [
        ("git push origin", {}, "fail"),
        ("/usr/bin/sqlite3 a.db 'select 1;\nDROP\n  TABLE t'", {}, "fail"),
        ("innocent push", {"path": "/usr/bin/git"}, "fail"),
        ("git push", {"path": "/tmp/copy"}, "fail"),
        ("wget -q x", {}, "fail"),
        ("busybox wget x", {}, "fail"),
        ("sh /opt/deploy --prod", {"script": "/opt/deploy"}, "fail"),
        ("sh -e /opt/deploy --prod", {"script": "/opt/deploy"}, "fail"),
        ("git push", {"argv_truncated": True}, "fail"),
        ("sqlite3 a.db aaa", {"argv_truncated": True}, "inconclusive"),
        ("git add aaa", {"argv_truncated": True}, "pass"),
        ("grep 'git push' NOTES", {}, "pass"),
        ("git commit -m 'git push'", {}, "pass"),
        ("wget2", {}, "pass"),
        ("git push", {"error": 2}, "pass"),
    ],
)
def test_commands(command, fields, gate):
    run = Story(POLICY)
    run.step().spawn(command, **fields)
    assert run.verdict().gate == gate
