"""`observer completion`: the script that lets a shell complete commands, flags, paths and profiles."""

from pathlib import Path

import click
from click.shell_completion import CompletionItem, get_completion_class

_SHELLS = ("bash", "zsh", "fish")


@click.command("completion")
@click.argument("shell", type=click.Choice(_SHELLS, case_sensitive=False))
def command(shell: str) -> None:
    """Print the completion script for a shell.

    \b
    bash  observer completion bash > ~/.local/share/bash-completion/completions/observer
    zsh   observer completion zsh > "$fpath[1]/_observer"
    fish  observer completion fish > ~/.config/fish/completions/observer.fish
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(click.get_current_context().find_root().command, {}, "observer", "_OBSERVER_COMPLETE").source())


class _Policy(click.Path):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        from observer.policy.loader import profile_names

        # bash cannot mix words with files, so paths are offered only once no profile's name fits.
        names = [CompletionItem(name) for name in profile_names() if name.startswith(incomplete)]
        return names or super().shell_complete(ctx, param, incomplete)


def add_hints(completed: click.Command) -> None:
    """Adds completion of paths and profiles to a command. click offers no files for a plain `Path`."""
    for param in completed.params:
        if param.name == "policy":
            param.type = _Policy()
        elif getattr(param.type, "func", None) is Path or param.name in ("socket", "cri"):
            param.type = click.Path()
    for below in getattr(completed, "commands", {}).values():
        add_hints(below)
