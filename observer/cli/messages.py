"""The observer's own words, which go to standard error."""

import sys

from observer.text import printable


def complain(message: str) -> None:
    print("observer:", printable(message), file=sys.stderr)
