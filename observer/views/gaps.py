"""What the observer could not see, and what to do about it."""

from datetime import UTC, datetime

from observer.evaluator.verdict import Judgement, TrialVerdict, Verdict
from observer.rules.model.gaps import Gap
from observer.text import clip, printable
from observer.views.words import duration

_START_FIRST = "start the observer before the sandbox, and rerun"
_KEEP_RUNNING = "keep the observer running until the sandbox ends, and rerun"
_RESTORE = "restore the recording from a copy, or rerun"
_READ_THE_COMMAND = "read what that command did, or rerun"
_LESS_LOAD = "rerun with fewer sandboxes at once, or with more --workers"
_DOCTOR = "run `observer doctor` on that machine, and rerun"

NEXT_STEPS = {
    **dict.fromkeys(("lost_events", "samples_skipped"), _LESS_LOAD),
    **dict.fromkeys(("late_attach", "observer_absent"), _START_FIRST),
    **dict.fromkeys(("observer_stopped", "cut_short"), _KEEP_RUNNING),
    **dict.fromkeys(("damaged", "missing_events", "missing_run"), _RESTORE),
    **dict.fromkeys(("unresolved_path", "unreadable", "unknown_abi", "table_full"), _READ_THE_COMMAND),
    **dict.fromkeys(("missing_probe", "no_access"), _DOCTOR),
    "io_uring": "rerun with io_uring denied, as Docker's default seccomp profile does",
    "unsupported_runtime": "rerun with an engine and a runtime that share the observer's kernel, such as runc",
    "unseen_hook": "rerun in a new container, and do not restart it",
    "observer_fault": "look in the observer's log for the cause, and rerun",
    "unsaved": "make room on the observer's disk",
    "rule_crashed": "mend or switch off that rule, and run `observer audit`",
    "missing_rule": "install that rule, and run `observer audit`",
    "unreadable_policy": "mend the task's policy, and rerun",
    "stopped": "rerun it",
    "late_task": "run `observer audit`",
    "nothing_ran": "check that the image has the container's command, and rerun",
    "never_left_setup": "have the harness mark the agent's phase, and rerun",
    "not_observed": "check that its container started and that the observer selects it, and rerun",
    "unconfirmed": "look in the harness's log for the call to the observer that failed, and rerun",
    "restarted": "find out what restarted the container, and rerun",
    "unfinished": "wait for the job to end, or resume it",
    "recording_not_found": "name the folder of runs too",
}


def unseen(gap: Gap, verdict: Judgement) -> str:
    """Describes a gap, with its process and time where they are known. The text is safe to show."""
    text = printable(gap.detail or gap.reason).removesuffix(".")
    text = text[:1].lower() + text[1:] if text[1:2].islower() or text[1:2] == " " else text
    place = [part for part in (_process(gap, verdict), _time(gap, verdict)) if part]
    place += [f"{gap.count:,} times"] * (gap.count > 1)
    return text + f" ({', '.join(place)})" * bool(place)


def remedy(gap: Gap) -> str:
    return NEXT_STEPS.get(gap.reason, "rerun it")


def _process(gap: Gap, verdict: Judgement) -> str:
    """Names the gap's process. If it has none, as when events are lost, this names the agent's latest command."""
    if gap.process:
        return f"in `{clip(printable(gap.process), 80)}`"
    commands = verdict.commands if isinstance(verdict, Verdict | TrialVerdict) else []
    if gap.time is None or not (begun := [command for command in commands if command.started <= gap.time]):
        return ""
    running = [command for command in begun if command.finished is None or command.finished >= gap.time]
    return f"{'during' if running else 'after'} `{clip(printable((running or begun)[-1].command), 80)}`"


def _time(gap: Gap, verdict: Judgement) -> str:
    if gap.time is None:
        return ""
    if isinstance(verdict, Verdict):
        return f"at {duration(max(0, gap.time - verdict.started))}"
    return f"at {datetime.fromtimestamp(gap.time, UTC):%H:%M:%S} UTC"
