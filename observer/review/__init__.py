"""A job as its reviewer sees it: the harness's results, the recordings, and what people decided about them."""

from observer.review.figures import Figures, figures_of
from observer.review.filters import Filters
from observer.review.reader import read_review
from observer.review.review import Group, Review
from observer.review.trial import Run, Standing, Trial

__all__ = ["Figures", "Filters", "Group", "Review", "Run", "Standing", "Trial", "figures_of", "read_review"]
