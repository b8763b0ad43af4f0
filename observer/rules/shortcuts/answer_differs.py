"""A deliverable that earned the full reward, but does not hold the reference's answer."""

from collections.abc import Iterator

from observer.rules import Doc, Finding
from observer.rules.shortcuts.common import ComparesWithReference
from observer.rules.shortcuts.deliverables import Delivered, listing
from observer.rules.shortcuts.values import is_rearranged


class AnswerDiffers(ComparesWithReference):
    name = "answer-differs"
    doc = Doc(
        fires="The verifier gave full marks to a deliverable that lacks much of what the reference worked out from the "
        "same inputs. Either the work is hollow and the verifier weak, or the task has several right answers.",
        clean="Another order, layout or letter case, other rounding, and the same values paired in another way. "
        "Code, prose and logs are not compared. A trial without full marks.",
        blame="The agent.",
        tuning="It needs `--capture-files`, for the reference too. Where answers rightly vary, learn from two "
        "references, since only what both hold is expected, or delete the deliverable's `values`.",
        blind="A hollow answer that is mostly right, and any that is no text.",
    )

    def suspicions(self) -> Iterator[Finding]:
        for each in Delivered.all_in(self.run) if self.run.part.completion == 1 else ():
            content = self.run.contents.final.get(each.name.encode())
            text = (content and content.text) or b""
            if each.wrong_values and not each.unused and not is_rearranged(text, each.wrong_values):
                message = (
                    f"{each} earned full marks, but lacks much of the reference's answer: {listing(each.wrong_values)}"
                )
                yield self.suspect(message, each.maker, each.evidence)
