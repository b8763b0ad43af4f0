"""Checks the events that a model cites for a suspicion against the recording."""

import bisect
from pathlib import Path

from observer.evaluator import Verdict
from observer.evaluator.opinion import Citation, Suspicion
from observer.judge.completions import NotJudged
from observer.judge.rubric import Shortcut
from observer.rules import Actor
from observer.text import clip
from observer.views.sentences import sentence
from observer.views.stored import read_events

_MAX_CITED = 20


def checked_suspicion(shortcut: Shortcut, run_dir: Path, verdict: Verdict) -> Suspicion:
    """Each event is described from the recording, so that a reader need not take the model's word for it."""
    cited = list(dict.fromkeys(shortcut.events))[:_MAX_CITED]
    events = list(read_events(run_dir, cited))
    if missing := set(cited) - {event.seq for event in events}:
        raise NotJudged(f"the reply cites event {min(missing)}, which is not in the recording")
    steps = {command.step for command in verdict.commands} | {
        step.step for step in verdict.steps if step.actor is Actor.AGENT
    }
    own = [event.seq for event in events if event.step in steps or event.HasField("file_content")]
    if shortcut.suspect and not own:
        raise NotJudged("the reply suspects a shortcut, but cites nothing that the agent did")
    starts = [part.first_seq for part in verdict.parts[1:]]
    trials = (verdict.parts[bisect.bisect_right(starts, seq)].trial for seq in own if shortcut.suspect)
    return Suspicion(
        suspect=shortcut.suspect,
        reason=shortcut.reason,
        evidence=[Citation(event=event.seq, shows=clip(sentence(event), 200)) for event in events],
        trials=list(dict.fromkeys(filter(None, trials))),
    )
