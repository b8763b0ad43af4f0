"""Reads the options of a harness's command line, and adds our plugin to Harbor's."""

from collections.abc import Iterator, Sequence

_OURS = ("observer", "observer.integrations.harbor:ObserverPlugin")
_TAKE_PLUGINS = [["run"], *([group, verb] for group in ("job", "jobs") for verb in ("start", "resume"))]


def with_harbor_plugin(words: Sequence[str]) -> Sequence[str]:
    """Adds our plugin to the words after `harbor`, unless the subcommand takes no plugin, or already has ours."""
    subcommand = next((each for each in _TAKE_PLUGINS if list(words[: len(each)]) == each), None)
    plugins = [words[place][len(flag) :] for place, flag in option_values(words, "--plugin")]
    if subcommand is None or any(plugin in _OURS for plugin in plugins):
        return words
    changed = list(words)
    if len(plugins) == 1:
        # Once there are two plugins, Harbor wants each plugin argument to name its plugin.
        for place, flag in option_values(words, "--plugin-kwarg", "--pk"):
            if not (argument := words[place][len(flag) :]).strip().startswith((f"{plugins[0]}.", "observer.")):
                changed[place] = f"{flag}{plugins[0]}.{argument.lstrip()}"
    return [*subcommand, "--plugin", "observer", *changed[len(subcommand) :]]


def option_values(words: Sequence[str], *flags: str) -> Iterator[tuple[int, str]]:
    """The place of each word that holds a value of these flags, and the `--flag=` that the word begins with, if any."""
    for place, word in enumerate(words):
        flag, equals, _ = word.partition("=")
        if place and words[place - 1] in flags:
            yield place, ""
        elif equals and flag in flags:
            yield place, flag + equals
