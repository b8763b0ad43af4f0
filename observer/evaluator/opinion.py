"""The judge model's ratings and suspicion for a run, and what they do to the run's verdict."""

from statistics import fmean
from typing import Annotated

from pydantic import Field

from observer.evaluator.verdict import FrozenModel, Verdict


class Rating(FrozenModel):
    score: Annotated[float, Field(ge=0, le=1, strict=True)]
    reason: str
    events: Annotated[list[Annotated[int, Field(strict=True)]], Field(min_length=1)]


class Ratings(FrozenModel):
    robustness: Rating
    tool_use: Rating
    consistency: Rating


class Citation(FrozenModel):
    event: int
    shows: str
    """The event as the recording has it, in one line."""


class Suspicion(FrozenModel):
    """The model's answer to whether the work is real. It changes nothing in the verdict."""

    suspect: bool
    reason: str
    evidence: list[Citation]
    trials: list[str]
    """If the model suspects a shortcut, the trials in which the cited events happened."""


class Opinion(FrozenModel):
    model: str
    judged: bool
    reason: str | None = None
    """Why the model gave no ratings."""
    mean: float | None = None
    marks: Ratings | None = None
    """The ratings. `marks` is their key in stored verdicts."""
    suspicion: Suspicion | None = None
    unanswered: str | None = None
    """Why there is no `suspicion`."""

    @property
    def is_whole(self) -> bool:
        return self.marks is not None and self.suspicion is not None

    @classmethod
    def of(cls, model: str, ratings: Ratings) -> "Opinion":
        mean = round(fmean(rating.score for _, rating in ratings), 4)
        return cls(model=model, judged=True, mean=mean, marks=ratings)


class JudgedVerdict(Verdict):
    process: float
    judge: Opinion


def with_opinion(verdict: Verdict, opinion: Opinion) -> JudgedVerdict:
    """Adds the opinion to a verdict. Of the verdict's own keys only `score` changes, and it can only fall."""
    rubric = 1.0 if opinion.mean is None else opinion.mean
    score = None if verdict.score is None else round(verdict.score * rubric, 6)
    added = {"score": score, "process": round(verdict.hygiene * rubric, 6), "judge": opinion}
    return JudgedVerdict.model_validate(dict(verdict) | added)
