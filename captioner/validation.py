"""Pydantic's findings, in words for the user."""

import pydantic


def describe_invalid(error: pydantic.ValidationError) -> str:
    """The first fault, as "at decoder.hidden: …"."""
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"])) or "its top level"
    if fault["type"] == "unexpected_keyword_argument":
        return f"at {place}: no such setting is known. It is misspelt, or needs a newer captioner."
    return f"at {place}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."
