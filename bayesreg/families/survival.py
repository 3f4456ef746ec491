"""Families for censored times."""

from __future__ import annotations

from dataclasses import dataclass

from ..design import Design
from ..errors import ModelError, Notes
from ..models.regression import Regression
from ..models.survival.cox import CoxModel
from .base import Family

__all__ = ["Cox"]


@dataclass(frozen=True)
class Cox(Family):
    """Cox's proportional hazards model."""

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        if link is not None:
            raise ModelError("A Cox model takes no link.")
        return CoxModel(design, notes)


NAMED: dict[str, Family] = {"cox": Cox()}
