"""Errors that the user sees as one message, with no traceback. Each names the object, the cause and the next step."""


class ObserverError(Exception):
    """The observer cannot do its work here: no root, no BTF, no engine, no daemon."""

    exit_code = 125


class InputError(ObserverError):
    """An argument, policy or recording is wrong."""

    exit_code = 2
