"""The package's error and warning, and the wording they share."""

import difflib
import functools
import os
import warnings
from collections.abc import Iterable
from typing import Any

_NOT_THE_USERS = (os.path.dirname(__file__) + os.sep, functools.__file__.removesuffix("py"))


class ModelError(ValueError):
    """Bad input, or a model that has no answer. The message names the cause and the remedy."""


class ModelWarning(UserWarning):
    """A doubt about a result. It is also kept in `result.notes` and printed in the report."""


def warn(message: str) -> None:
    """Issue a `ModelWarning` that points at the user's own line."""
    warnings.warn(message, ModelWarning, skip_file_prefixes=_NOT_THE_USERS)


class Notes(list[str]):
    """The doubts raised by one fit. Unless `quiet`, each also warns."""

    def __init__(self, notes: Iterable[str] = (), quiet: bool = False) -> None:
        super().__init__(notes)
        self.quiet = quiet

    def add(self, message: str) -> None:
        if message not in self:
            self.append(message)
            if not self.quiet:
                warn(message)


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, separated by commas, and a count of the rest."""
    words = [f"{item:.15g}" if isinstance(item, float) else str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def unknown(what: str, name: Any, known: Iterable[Any]) -> ModelError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    choices = {str(choice).lower(): choice for choice in known}
    near = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {choices[near[0]]!r}?" if near else ""
    rest = f" The choices are: {listing(choices.values(), 25)}." if choices else ""
    return ModelError(f"Unknown {what} {name!r}.{hint}{rest}")
