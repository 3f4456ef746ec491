"""Families for censored times."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..design import Design
from ..errors import ModelError, Notes, unknown
from ..models.regression import Regression
from ..models.survival.cox import TIES, CoxModel
from .base import Family

__all__ = ["Cox"]


@dataclass(frozen=True)
class Cox(Family):
    """Cox's proportional hazards model. `ties` is "breslow", "efron", "discrete" or "exact", as in SAS."""

    ties: str = "breslow"
    frailty: str = "lognormal"
    """The distribution of a shared frailty (1 | group): "lognormal", or "gamma" with mean 1."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "ties", _one_of(self.ties, TIES, "treatment of ties"))

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        _refuse_link(link)
        return CoxModel(design, self.ties, notes)


def _one_of(name: Any, choices: Collection[str], what: str) -> str:
    if str(name).lower() not in choices:
        raise unknown(what, name, choices)
    return str(name).lower()


def _refuse_link(link: str | None) -> None:
    if link is not None:
        raise ModelError("A model for censored times takes no link. Leave link= out.")


NAMED: dict[str, Family] = {"cox": Cox()}
