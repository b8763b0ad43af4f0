"""One event as a sentence, for a reader who is asked to believe a finding."""

from observer.events import error_name, kind_of
from observer.linux import errno
from observer.text import clip, printable
from observer.v1 import events_pb2 as pb
from observer.views.sentences.acts import ACTS
from observer.views.sentences.facts import FACTS
from observer.views.sentences.phrases import MAX_SENTENCE, Namer


def sentence(event: pb.Event, name: Namer = "process no. {}".format) -> str:
    """Describes an event, safely for a terminal. There is no full stop, which could be taken for part of a path."""
    kind = kind_of(event)
    who = name(event.process) if event.process else "something outside the sandbox"
    if kind in ACTS:
        act = ACTS[kind](getattr(event, kind), name)
        if event.error == errno.EINPROGRESS:
            text = f"{who} began to {act.verb} {act.rest}"
        elif event.error:
            cause = f"{errno.describe(event.error)} ({error_name(event.error)})"
            text = f"{who} tried to {act.verb} {clip(act.rest, MAX_SENTENCE // 2)}, and failed: {cause}"
        else:
            text = f"{who} {act.past} {act.rest}"
    elif kind in FACTS:
        text = FACTS[kind](getattr(event, kind), who, name)
    else:
        text = "an event of a kind that only a later release can read"
    return clip(printable(text), MAX_SENTENCE)
