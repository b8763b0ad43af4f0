"""Standard output, for tables."""

from rich.console import Console


def table_console() -> Console:
    """A pipe has no width of its own, so rows get room not to wrap."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    return console
