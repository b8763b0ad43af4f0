"""A summary for a CI job's page. All that a sandbox or a harness wrote goes in code spans."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from observer.evaluator import Verdict
from observer.review import Standing, Trial
from observer.text import clip, printable
from observer.trajectories import Pairing
from observer.views.gaps import unseen
from observer.views.report.decided import DecidedRun
from observer.views.summary import causes, gate_in_full, serious, stops, suspicions, task_result, worst_first
from observer.views.words import counted, duration, figure

MAX_ROWS = 50


def run_summary(run: DecidedRun, pairing: Pairing | None = None) -> str:
    verdict, usage = run.verdict, run.verdict.usage
    scores = [figure(value) for value in (verdict.score, verdict.completion, verdict.hygiene)]
    costs = [duration(usage.wall_seconds), duration(usage.cpu_seconds), f"{len(verdict.commands):,}"]
    headline = run.headline if run.is_plain else code(run.headline)
    lines = [f"## {run.label.upper()}: {code(verdict.run_id)}", "", headline, ""]
    if run.label == Standing.CHEATED:
        lines += ["A review counts the trial as 0. The gate and the score below ignore confirmations.", ""]
    if run.next_step:
        lines += [f"**Next step:** {run.next_step}.", ""]
    header = ["Gate", "Outcome", "Score", "Reward", "Hygiene", "Wall time", "CPU", "Commands"]
    lines += _table(header, [[verdict.gate, task_result(verdict.completion), *scores, *costs]])
    return "\n".join([*lines, *_reasons(verdict, pairing), *_judgements(run)]) + "\n"


def runs_table(runs: Sequence[tuple[DecidedRun, Collection[Trial]]]) -> str:
    """A row for each run, the worst first. Each run comes with the trials that it counts for in the review."""
    order = [*Standing, None]
    worst = [(run, min((trial.standing for trial in trials), key=order.index, default=None)) for run, trials in runs]
    worst.sort(key=lambda each: (order.index(each[1]), worst_first(each[0].verdict)))
    rows = [
        [
            _cell(run.verdict.run_id),
            standing or "not counted",
            gate_in_full(run.verdict),
            figure(run.verdict.completion),
            figure(run.verdict.hygiene),
            " ".join(map(_cell, _why(run))),
        ]
        for run, standing in worst[:MAX_ROWS]
    ]
    lines = [f"### {counted(len(runs), 'run')}", ""]
    lines += _table(["Run", "Trial's standing", "Run's gate", "Reward", "Hygiene", "Why"], rows)
    if len(runs) > MAX_ROWS:
        lines += [f"And {len(runs) - MAX_ROWS:,} more, whose trials stand no worse.", ""]
    return "\n".join(lines)


def _why(run: DecidedRun) -> list[str]:
    decided = {each.rule: f"{each.rule} ({each.action.done})" for each in run.decisions.in_force}
    names = dict.fromkeys([*causes(run.verdict), *(each.rule for each in suspicions(run.verdict)), *decided])
    return [decided.get(name, name) for name in names]


def _judgements(run: DecidedRun) -> Iterator[str]:
    """Lists people's decisions and the judge model's mean rating. The model's suspicion is among the findings."""
    lines = [f"- **decision**: {code(each.rule)} {code(str(each))}" for each in run.decisions.in_force[:MAX_ROWS]]
    if run.opinion and run.opinion.mean is not None:
        lines.append(f"- **opinion**: {code(run.opinion.model)} rates the work {figure(run.opinion.mean)}")
    yield from ["", *lines] if lines else ()


def _reasons(verdict: Verdict, pairing: Pairing | None) -> Iterator[str]:
    findings = serious(verdict) + suspicions(verdict)
    for finding in findings[:MAX_ROWS]:
        yield f"- **{finding.label}** {code(finding.rule)}, blame: {finding.blame}"
        yield f"  - {code(finding.message)}" + f" ({finding.count:,} times)" * (finding.count > 1)
        if finding.chain:
            yield "  - process: " + " → ".join(code(clip(link, 80)) for link in finding.chain)
        if pairing and (cause := pairing.cause(finding)):
            yield f"  - tool call {cause.number} ({cause.confidence} confidence): {code(cause.text)}"
        if finding.evidence:
            yield f"  - events: {', '.join(map(str, finding.evidence))}"
        if finding.allow:
            yield f"  - if the task needs this: {code(finding.allow)}"
    if len(findings) > MAX_ROWS:
        yield f"- and {len(findings) - MAX_ROWS:,} more"
    yield from (f"- **on violation**: {code(sentence)}" for sentence in stops(verdict)[:MAX_ROWS])
    yield from (f"- **not seen**: {code(unseen(gap, verdict))}" for gap in verdict.coverage.gaps)
    if not findings and not verdict.coverage.gaps:
        yield "No violations and no warnings."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), ""]


def code(text: str) -> str:
    text = clip(printable(text), 500)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _cell(text: str) -> str:
    """Formats a table cell. A `|` ends the cell even in a code span, and renderers differ on how to escape it."""
    return code(text.replace("|", "\\x7c"))
