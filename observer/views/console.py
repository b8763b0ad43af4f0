"""Standard output, for tables."""

from rich.console import Console


def table_console() -> Console:
    """Returns a console for tables. A pipe has no width of its own, so it gets one at which rows do not wrap."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    return console
