"""Errors whose message is meant for the user."""


class UserError(Exception):
    """Bad usage, config or input. A command prints the message and exits with 2."""


class ConfigError(UserError):
    """The message names the key and the cause."""


class InputError(UserError):
    """The message names the file or request and the cause."""


class Unavailable(Exception):
    """The store is down, full or too far behind. The same call may work later."""
