"""The lineage and the changes, for the Markdown summary."""

import re
from collections.abc import Iterator, Sequence

from observer.text import clip
from observer.views.changes import totals
from observer.views.report.markdown import code
from observer.views.report.work import Excerpt, Flow, Node, Work
from observer.views.words import counted

_MAX_FLOWS = 10
_MAX_NODES = 8
_MAX_TEXT = 120


def work_summary(work: Work) -> str:
    """The Markdown that follows the run's summary. It is empty if there is nothing to show."""
    lines = []
    if work.flows or work.remarks:
        lines += ["", "### Lineage", "", *(line for flow in work.flows[:_MAX_FLOWS] for line in _flow(flow))]
        lines += _rest(len(work.flows) - _MAX_FLOWS)
        lines += ["", " ".join(work.remarks)] if work.remarks else []
    if work.changes is not None:
        excerpts = list(work.excerpts(files=50, lines_each=40, lines_in_all=300))
        lines += ["", f"### Changes: {totals(work.changes)}", ""]
        lines += (line for excerpt in excerpts for line in _change(excerpt))
        lines += _rest(len(work.changes) - len(excerpts))
    return "".join(line + "\n" for line in lines)


def _flow(flow: Flow) -> Iterator[str]:
    yield " ".join([f"- {code(flow.name)}{_in_trial(flow.trial)}" + "." * bool(flow.remarks), *flow.remarks])
    for number, (reads, command, writes) in enumerate(flow.stages, 1):
        acts = [f"{verb} {_nodes(nodes)}" for verb, nodes in (("read", reads), ("wrote", writes)) if nodes]
        yield f"  {number}. {code(clip(command.line, _MAX_TEXT))} {' and '.join(acts)}".rstrip()


def _nodes(nodes: Sequence[Node]) -> str:
    names = ["part of " * node.is_partly_read + code(clip(node.name, _MAX_TEXT)) for node in nodes[-_MAX_NODES:]]
    return ", ".join(names + [f"{len(nodes) - _MAX_NODES} more"] * (len(nodes) > _MAX_NODES))


def _change(excerpt: Excerpt) -> Iterator[str]:
    change = excerpt.change
    counts = f" (+{change.added:,} -{change.removed:,})" * bool(change.diff)
    why = f"; {change.not_kept}" * bool(change.not_kept)
    yield f"- {code(change.name)} {change.status}{_in_trial(excerpt.trial)}{counts}{why}"
    if excerpt.lines:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(excerpt.lines)))])
        yield from (f"  {line}" for line in (f"{fence}diff", *excerpt.lines, fence))
        if excerpt.lines_left_out:
            yield f"  `observer diff` has {counted(excerpt.lines_left_out, 'more line')}."


def _in_trial(trial: str) -> str:
    return f" in trial {code(trial)}" if trial else ""


def _rest(count: int) -> list[str]:
    return [f"- and {count:,} more"] if count > 0 else []
