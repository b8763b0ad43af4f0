"""Asks a model for its opinion of each run."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path

from observer.errors import InputError
from observer.evaluator import Verdict
from observer.evaluator.opinion import JudgedVerdict, Opinion, with_opinion
from observer.evaluator.stored import StoredOpinion, read_opinion
from observer.judge.citations import checked_suspicion
from observer.judge.completions import Completions, NotJudged
from observer.judge.rubric import INSTRUCTIONS, read_answer, read_ratings, read_shortcut
from observer.judge.sections import Digest
from observer.judge.work import whole_digest
from observer.views.stored import read_model
from observer.views.stored_opinion import write_opinion


class Judge:
    """Asks the judge model about runs.

    `timeout` bounds all the attempts for one run, in seconds, and `budget` is the digest's size in bytes. With `save`,
    each opinion is stored in its run's folder, and a question that was answered in full is not asked again.
    """

    def __init__(self, url: str, model: str, *, key: str, timeout: float, budget: int, jobs: int, save: bool) -> None:
        self._completions = Completions(url, model, key=key, timeout=timeout)
        self._model, self._budget, self._jobs, self._save = model, budget, jobs, save
        self.unsaved: list[InputError] = []

    def judge_all(self, runs: Iterable[tuple[Path, Verdict | InputError]]) -> Iterator[Verdict | InputError]:
        """Yields the judged verdicts in order, asking about `jobs` runs at a time. An error is passed on unchanged."""
        pending: deque[AsyncResult[Verdict | InputError]] = deque()
        # Unlike an executor's, this pool's threads do not hold up an interrupt.
        with ThreadPool(self._jobs) as pool:
            for run in runs:
                pending.append(pool.apply_async(self._attempt, run))
                if len(pending) >= self._jobs:
                    yield pending.popleft().get()
            yield from (result.get() for result in pending)

    def judge(self, run_dir: Path, verdict: Verdict) -> JudgedVerdict:
        try:
            if verdict.service:
                raise NotJudged("no agent ran in this container")
            summary = whole_digest(run_dir, read_model(run_dir, verdict), self._budget)
            opinion = (self._saved_or_asked if self._save else self._ask)(run_dir, verdict, summary)
        except (NotJudged, InputError) as refusal:
            opinion = Opinion(model=self._model, judged=False, reason=str(refusal), unanswered=str(refusal))
        return with_opinion(verdict, opinion)

    def _attempt(self, run_dir: Path, result: Verdict | InputError) -> Verdict | InputError:
        return self.judge(run_dir, result) if isinstance(result, Verdict) else result

    def _saved_or_asked(self, run_dir: Path, verdict: Verdict, summary: Digest) -> Opinion:
        question = hashlib.sha256((INSTRUCTIONS + summary.text).encode()).hexdigest()
        stored = read_opinion(run_dir, verdict)
        if stored and (stored.question, stored.judge.model) == (question, self._model) and stored.judge.is_whole:
            return stored.judge
        opinion = self._ask(run_dir, verdict, summary)
        try:
            if opinion.marks or opinion.suspicion:
                write_opinion(
                    run_dir, StoredOpinion(recording=verdict.hashes.recording, question=question, judge=opinion)
                )
        except InputError as error:
            self.unsaved.append(error)
        return opinion

    def _ask(self, run_dir: Path, verdict: Verdict, summary: Digest) -> Opinion:
        """Asks once.

        The ratings and the suspicion are checked separately, so a fault in one does not lose the other.
        """
        answer = read_answer(self._completions.ask(INSTRUCTIONS, summary.text))
        try:
            opinion = Opinion.of(self._model, read_ratings(answer, summary.events))
        except NotJudged as refusal:
            opinion = Opinion(model=self._model, judged=False, reason=str(refusal))
        try:
            suspicion = checked_suspicion(read_shortcut(answer, summary.events), run_dir, verdict)
        except NotJudged as refusal:
            return opinion.model_copy(update={"unanswered": str(refusal)})
        return opinion.model_copy(update={"suspicion": suspicion})
