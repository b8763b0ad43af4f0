"""A job's review, for a terminal and as Markdown."""

from observer.views.review.text import print_review

__all__ = ["print_review"]
