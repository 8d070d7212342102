"""Errors whose message is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import ClassVar


class InitlabError(Exception):
    """`status` is what the API answers; `field` is the dotted path of the input at fault."""

    status: ClassVar[int] = 500

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Unauthorized(InitlabError):
    status = 401


class Forbidden(InitlabError):
    status = 403


class NotFound(InitlabError):
    status = 404


class Conflict(InitlabError):
    status = 409


class Gone(InitlabError):
    status = 410


class TooLarge(InitlabError):
    status = 413


class UnsupportedType(InitlabError):
    status = 415


class Invalid(InitlabError):
    status = 422


class TooMany(InitlabError):
    status = 429


class Unavailable(InitlabError):
    status = 503


def spelt_out(name: str) -> str:
    """What a customary abbreviation stands for."""
    return {"lr": "learning_rate", "wd": "weight_decay"}.get(name.lower(), name.lower())


def unknown(what: str, given: str, valid: Iterable[str]) -> str:
    """The message for a name that does not exist: the nearest valid one, or else all of them."""
    names = sorted(valid)
    given = given[:80]
    nearest = get_close_matches(spelt_out(given), names, n=1, cutoff=0.5)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Valid: {', '.join(names[:50])}."
    return f"Unknown {what} {given!r}. {advice}"
