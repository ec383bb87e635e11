"""Errors that a user can cause. Each message names the cause and is fit to show as it is."""


class CaptionerError(Exception):
    """The base of every error that a user can cause."""


class PhotoError(CaptionerError):
    """A photo is missing, damaged, too large or no photo at all."""


class ModelError(CaptionerError):
    """A checkpoint or an encoder cannot be found, fetched or read."""


class OptionError(CaptionerError, ValueError):
    """An argument is of the wrong kind or out of range."""
