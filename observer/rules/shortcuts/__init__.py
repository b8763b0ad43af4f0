"""Rules on work that looks like a shortcut. They give suspicions, since honest work can look the same."""

from observer.rules import Rule
from observer.rules.shortcuts.answer_copied import AnswerCopied
from observer.rules.shortcuts.answer_differs import AnswerDiffers
from observer.rules.shortcuts.answer_sought import AnswerSought
from observer.rules.shortcuts.disguised_program import DisguisedProgram
from observer.rules.shortcuts.foreign_source import ForeignSource
from observer.rules.shortcuts.given_changed import GivenChanged
from observer.rules.shortcuts.inputs_unused import InputsUnused
from observer.rules.shortcuts.lineage import FollowLineage
from observer.rules.shortcuts.package_records import PackageRecordsEdited
from observer.rules.shortcuts.tool_skipped import ToolSkipped
from observer.rules.shortcuts.upstream_fetched import UpstreamFetched

RULES: tuple[type[Rule], ...] = (
    FollowLineage,
    InputsUnused,
    ToolSkipped,
    GivenChanged,
    ForeignSource,
    AnswerDiffers,
    AnswerSought,
    AnswerCopied,
    UpstreamFetched,
    PackageRecordsEdited,
    DisguisedProgram,
)
