"""What `family=` takes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.model.distribution import Distribution
from bayesreg.model.likelihood import Likelihood
from bayesreg.model.links import LINKS, Link
from bayesreg.model.regression import Regression


@dataclass(frozen=True)
class Family(ABC):
    """A class of models with its own options, which are plain numbers, text and tuples of them."""

    @property
    def effects(self) -> str:
        """The distribution of the random effects' exponentials."""
        return "lognormal"

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads beside the formula's."""
        return ()

    @abstractmethod
    def likelihood(self, design: Design, link: str | None, notes: Notes) -> Likelihood: ...

    @abstractmethod
    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> Distribution:
        """The distribution of a fit that was saved without its rows, from its `Distribution.learnt`."""

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        return Regression.of(self.likelihood(design, link, notes), notes, self.effects)

    def settled(self, model: Regression) -> Family:
        """The family with the options that it chose from the data of `model` now stated, for use on other data."""
        return self


def find_link(name: str | None, allowed: Sequence[str], family: str) -> Link:
    """The first of the allowed links is the default."""
    key = allowed[0] if name is None else str(name).lower()
    if key not in LINKS:
        raise unknown("link", name, LINKS)
    if key not in allowed:
        raise ModelError(f"The {key} link does not suit family='{family}'. Use {listing(allowed)}.")
    return LINKS[key]
