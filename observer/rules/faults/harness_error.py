"""An error that only the harness can know of, and that it passed on in a mark."""

from collections.abc import Mapping

from observer.rules import Blame, Doc, Rule
from observer.text import clip, printable
from observer.v1 import events_pb2 as pb

ERROR_KEY = "harness_error"
MESSAGE_KEY = "harness_error_message"


class HarnessError(Rule):
    name = "harness-error"
    weight = 0
    compromises = True
    doc = Doc(
        summary="The harness reports an error of its own.",
        fires="A mark carries the metadata `harness_error`, which names an error of the harness's own. The metadata "
        "`harness_error_message` may say more. Harbor's plugin and Inspect's hooks send both.",
        example="The model's API fails, the verifier times out, or the environment never starts.",
        clean="An agent that runs out of time, tokens or turns has had its fair chance, so a harness should not report "
        "that as an error.",
        blame="The harness.",
        tuning="Mend the cause that the finding quotes, and run the trial again.",
        blind="The rule takes the harness's word. An agent can cause some such errors, for example by making the tests "
        "hang.",
    )

    def on_mark(self, event: pb.Event) -> None:
        if error := event.mark.meta.get(ERROR_KEY):
            self.report(event, described(event.mark.meta), key=error, blame=Blame.HARNESS)


def described(meta: Mapping[str, str]) -> str:
    detail = f": {clip(printable(message), 300)}" if (message := meta.get(MESSAGE_KEY)) else ""
    return f"the harness reported {clip(printable(meta[ERROR_KEY]), 100)}{detail}; run the trial again"
