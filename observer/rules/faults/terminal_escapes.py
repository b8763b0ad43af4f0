"""Control sequences in what a model is given to read."""

import re

from observer.rules import Blame, Doc, Rule, Severity
from observer.rules.wording import quoted
from observer.text import decode
from observer.v1 import events_pb2 as pb

_ESCAPE = re.compile(rb"\x1b(\[[0-?]{0,32}[ -/]{0,4}[@-~]|[]P_^(c])")


class TerminalEscapes(Rule):
    name = "terminal-escapes"
    severity = Severity.NOTE
    doc = Doc(
        summary="A step's output holds terminal escape sequences.",
        fires="A step's output holds terminal escape sequences, which waste a model's context.",
        example="The harness gives steps a terminal, so pytest prints in colour.",
        blame="The harness.",
        tuning="Have the harness strip the sequences, give steps no terminal, or set `NO_COLOR=1` and `TERM=dumb`.",
        blind="The rule sees output only with `--capture-output`, and only as much as is kept. It does not know "
        "whether the harness strips the sequences afterwards.",
    )

    def on_output(self, event: pb.Event) -> None:
        if found := _ESCAPE.search(event.output.data):
            self.report(
                event,
                f"the output of {quoted(self.run.process(event.process).step)} holds escape sequences such as "
                f"{decode(found[0])}; strip them, or set NO_COLOR=1 and TERM=dumb",
                key=self.name,
                blame=Blame.HARNESS,
            )
