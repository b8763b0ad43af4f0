"""The picture of a run that every view draws. It holds facts, and leaves all judging to the evaluator."""

from observer.views.model.run import RunModel

__all__ = ["RunModel"]
