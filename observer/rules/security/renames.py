"""What the gates on files have in common."""

from typing import ClassVar

from observer.rules import Rule
from observer.rules.model.names import Relation


class FollowsRenames(Rule):
    """A gate to which a file stays what it was under another name. The run's model keeps the names."""

    relations: ClassVar[tuple[Relation, ...]] = (Relation.MOVED, Relation.LINKED)
    """The ways of getting another name that the rule follows."""

    def start(self) -> None:
        self.renamed = False
        """Some file that concerns the rule has another name now, so no filter on paths is safe."""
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
