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
        fires="A mark gives the metadata `harness_error`: the type of an error of the harness's own, such as a "
        "verifier that timed out, a model's API that failed, or an environment that never started. "
        "`harness_error_message` may say more. Harbor's plugin and Inspect's hooks give both.",
        clean="The agent's own limit on time, tokens or turns. That is its result, so do not pass it on as an error.",
        blame="The harness.",
        blind="The rule takes the harness's word. An agent can cause some errors, as by making the tests hang.",
    )

    def on_mark(self, event: pb.Event) -> None:
        if error := event.mark.meta.get(ERROR_KEY):
            self.report(event, described(event.mark.meta), key=error, blame=Blame.HARNESS)


def described(meta: Mapping[str, str]) -> str:
    detail = f": {clip(printable(message), 300)}" if (message := meta.get(MESSAGE_KEY)) else ""
    return f"the harness reported {clip(printable(meta[ERROR_KEY]), 100)}{detail}; run the trial again"
