"""A policy for each task, in real containers."""

import pytest

SETUP = "mkdir /tests /real; echo 42 | tee /tests/answer /tests/input >/real/key; ln -s /real /data"
POLICY = "files: {protected: [/tests]}\ntasks: {closed: {files: {protected: [/data]}}, open: {lift: [/tests]}}"


def test_a_tasks_own_file_lifts_protects_and_is_told_what_to_allow(container, tmp_path):
    own = tmp_path / "observer.yaml"
    own.write_text("lift: [/tests]\nfiles: {protected: [/data]}\n")
    box = container("files: {protected: [/tests]}", setup=SETUP)
    box.mark(None, "--policy", str(own))
    own.unlink()
    box.sh("cat /tests/answer /real/key")
    [finding] = box.finish().findings("protected-read")
    assert finding["allow"] == 'rules: {protected-read: {allow: ["/real/key"]}}'


@pytest.mark.parametrize(("task", "path", "gate"), [("closed", "/data/key", "fail"), ("open", "/tests/answer", "pass")])
def test_a_task_that_is_named_last_still_decides_the_stored_verdict(container, task, path, gate):
    box = container(POLICY, setup=SETUP)
    box.sh(f"cat {path}")
    box.mark(None, "--meta", f"task={task}")
    assert box.finish().gate == gate
