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
        fires="A step's captured output holds terminal escape sequences, which waste a model's context.",
        blame="The harness, which can strip them or give steps no terminal.",
        tuning="It needs `--capture-output`.",
        blind="Output past the limit on what is kept, and whether the harness does strip them.",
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
