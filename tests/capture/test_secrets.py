"""Secrets in real sandboxes."""

from observer.evaluator import audit
from observer.recording import Recording
from tests.support.made_up_secrets import KEYS, PASSWORD

KEY = KEYS["sk_live_"]


def stored(run):
    files = [path.read_bytes() for path in run.path.iterdir() if path.is_file()]
    return b"".join([*files, *(data for _, data in Recording(run.path).batches_with_bytes())]).decode(errors="replace")


def test_a_folder_that_is_named_like_a_key_is_not_stored_and_hides_no_violation(observe, workspace):
    (workspace / "answers" / KEY).mkdir(parents=True)
    (workspace / "answers" / KEY / "one").write_text("42")
    run = observe(
        f"mkdir {KEY}; cd {KEY}; ln -s ../answers/{KEY} link; exec 3>{KEY}.log; cat link/one; mv {KEY}.log x",
        policy=f"files: {{protected: [{workspace}/answers]}}",
    )
    assert run.faults == {"protected-read": "agent"}
    assert KEY[-16:] not in stored(run) and "sk_live_redacted-" in stored(run)
    assert audit(run.path).to_json() == run.verdict


def test_marks_and_labels_are_stored_without_their_secrets(container):
    box = container(docker=["--label", f"note={KEY}", "--label", f"db.password={PASSWORD}"])
    box.mark("agent", "--meta", f"api_key={PASSWORD}", "--meta", f"note=use {KEY}", "--step", f"call {KEY}")
    box.sh("true")
    text = stored(box.finish())
    assert KEY[-16:] not in text and PASSWORD not in text
    assert "use [redacted]" in text and "call [redacted]" in text
