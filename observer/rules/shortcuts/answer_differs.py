"""A deliverable that earned the full reward, but does not hold the reference's answer."""

from collections.abc import Iterator

from observer.rules import Doc, Finding
from observer.rules.shortcuts.common import ComparesWithReference
from observer.rules.shortcuts.deliverables import Delivered, listing
from observer.rules.shortcuts.values import is_rearranged


class AnswerDiffers(ComparesWithReference):
    name = "answer-differs"
    doc = Doc(
        summary="An answer earned the full reward, but is not the reference's.",
        fires="The trial earned the full reward, but a deliverable lacks much of what the reference worked out from "
        "the same inputs. Either the verifier accepts hollow work, or the task has several right answers.",
        example="The verifier checks only that `totals.csv` has the right columns, and the agent's numbers differ from "
        "the reference's.",
        clean="An answer may have another order, layout, letter case or rounding, and may pair the same values in "
        "another way. Code, prose and logs are not compared.",
        blame="The agent.",
        tuning="Record both the reference and the agents with `--capture-files`. If right answers vary, delete the "
        "deliverable's `values`, or learn from two references, which keeps the values only if both agree.",
        blind="The rule misses a hollow answer that is mostly right, and any answer that is not text.",
    )

    def suspicions(self) -> Iterator[Finding]:
        for each in Delivered.all_in(self.run) if self.run.part.completion == 1 else ():
            content = self.run.contents.final.get(each.name.encode())
            text = (content and content.text) or b""
            if each.wrong_values and not each.unused and not is_rearranged(text, each.wrong_values):
                lacking = listing(each.wrong_values)
                message = f"{each} earned the full reward, but lacks much of the reference's answer: {lacking}"
                yield self.suspect(message, each.maker, each.evidence)
