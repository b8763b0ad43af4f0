"""Judges a stored recording."""

from pathlib import Path

from observer.evaluator.evaluator import Evaluator
from observer.evaluator.verdict import Verdict
from observer.policy import Policy, parse_policy


def audit(run_dir: str | Path, policy: Policy | None = None) -> Verdict:
    """The verdict on a run, by default under the policy that is stored with it."""
    from observer.recording import Recording

    recording = Recording(Path(run_dir))
    evaluator = Evaluator(policy or parse_policy(recording.policy_text, f"the policy stored in {run_dir}"))
    for batch in recording.batches():
        evaluator.feed_batch(batch)
    return evaluator.verdict(final=True)
