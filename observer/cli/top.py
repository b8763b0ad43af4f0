"""`observer top`: the live screen."""

import sys

import click

from observer.cli.options.following import Followed, following_options
from observer.errors import InputError


@click.command("top")
@following_options
def command(followed: Followed) -> int:
    """Show each sandbox's gate so far, with its findings, processes, descriptors and connections.

    It finds a running `watch`, `run` or `daemon` by itself, and with no argument shows all its runs. A RUN_DIR, or a
    folder of runs, is shown as it ended.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("top needs a terminal; for a pipe or a log, use `observer tail`")
    from observer.views.top.app import Top
    from observer.views.top.board import Board

    with followed.open() as (source, _):
        board = Board(source)
        app = Top(board)
        app.run()
        with board.held() as runs:
            if board.error and not runs:
                raise board.error
    return app.return_code or 0
