"""Errors whose message is meant for the user."""


class UsageError(ValueError):
    """A wrong call: bad arguments, data or model. The commands print the message and exit with status 2."""


class ImageError(ValueError):
    """One image cannot be scored. Runs report it and go on."""
