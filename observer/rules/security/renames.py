"""The base of the rules that must still recognise a file after the agent has given it another name."""

from typing import ClassVar

from observer.rules import Rule
from observer.rules.model.names import Relation


class FollowsRenames(Rule):
    """A rule that judges a file by its first name, so that moving or linking the file hides nothing.

    `run.files` keeps track of the names, and tells the rule when a file gets a new one.
    """

    relations: ClassVar[tuple[Relation, ...]] = (Relation.MOVED, Relation.LINKED)
    """The kinds of renaming that the rule follows."""

    def start(self) -> None:
        self.renamed = False
        """Whether a file that concerns the rule has another name now. If so, a filter on paths could miss it."""
        for relation in self.relations:
            self.run.files.followers[relation].append(self._note_renamed)

    def concerns(self, path: bytes, relation: Relation) -> bool:
        """Whether it matters to the rule that this file, or this folder, was moved, linked or copied."""
        raise NotImplementedError

    def _note_renamed(self, first_name: bytes, relation: Relation) -> bool:
        concerned = self.concerns(first_name, relation)
        if concerned and not self.renamed:
            self.renamed = True
            self.refilter()
        return concerned
