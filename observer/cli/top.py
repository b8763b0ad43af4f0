"""`observer top`: the live screen."""

import sys

import click

from observer.cli.options.connecting import client_options
from observer.cli.options.following import open_source
from observer.client import Client
from observer.errors import InputError


@click.command("top")
@click.argument("target", metavar="[SANDBOX|RUN_DIR]", required=False)
@click.option("--trial", metavar="ID", help="Only the runs of this trial.")
@client_options
def command(client: Client, target: str | None, trial: str | None) -> int:
    """Show each sandbox's gate so far, with its findings, processes, descriptors and connections.

    With no argument it shows every run of the observer. A RUN_DIR, or a folder of runs, is shown as it ended.
    """
    source, _ = open_source(client, target, trial)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("top needs a terminal; for a pipe or a log, use `observer tail`")
    from observer.views.top.app import Top
    from observer.views.top.board import Board

    board = Board(source)
    app = Top(board)
    app.run()
    with board.held() as runs:
        if board.error and not runs:
            raise board.error
    return app.return_code or 0
