"""Warn when a prior that is meant to be vague decides the answer, as it can in the data's units."""

from __future__ import annotations

import numpy as np

from ..errors import Notes, listing
from ..priors import Gamma, InverseGamma, Normal
from ..priors.joint import Assignment, JointPrior
from ..priors.normal import Gaussian
from .base import Model

_SHIFT = 0.25
"""In standard errors."""


def check(prior: JointPrior, model: Model, notes: Notes) -> None:
    stock = [a for a in prior.assignments if _is_stock(a, prior)]
    if not stock or model.ml.infinite or not model.ml.converged:
        return
    x, covariance = model.ml.x, model.ml.covariance
    sd = np.sqrt(np.diag(covariance))
    pull, moved = np.zeros(len(x)), np.zeros(len(x), bool)
    for a in stock:
        j = list(a.indices)
        scale = x[a.by] if a.by >= 0 else 1.0
        if isinstance(a.prior, Gaussian):
            pull[j] = a.prior.root.T @ a.prior.root @ x[j] / scale
        elif isinstance(a.prior, Normal):
            pull[j] = x[j] / (a.prior.sd**2 * scale)
            moved[j] = sd[j] ** 2 > _SHIFT * a.prior.sd**2 * scale
        else:
            term = a.prior.term()[0]
            pull[j] = term.b * x[j] ** (term.c * a.power - 1)
    moved |= (np.abs(covariance @ pull) > _SHIFT * sd) & (pull != 0)
    if moved.any():
        notes.add(
            f"The prior for {listing(np.array(prior.names)[moved])} looks meant to be vague, but in these units it "
            "moves the posterior away from the data. Use the default prior, widen this one, or rescale the data."
        )


def _is_stock(a: Assignment, prior: JointPrior) -> bool:
    if isinstance(a.prior, Gaussian):
        return prior.title == "Zellner's g Prior (g = 1e-06)"
    if isinstance(a.prior, Normal):
        return (
            a.indices[0] < prior.coefficients
            and not a.label.startswith("(weak")
            and a.prior.mean == 0
            and a.prior.sd >= 31
        )
    if isinstance(a.prior, Gamma):
        return a.prior.shape <= 0.01 and a.prior.rate <= 0.01
    return (
        isinstance(a.prior, InverseGamma)
        and a.prior.scale <= 0.01
        and (a.prior.shape <= 0.01 or a.prior.shape == 2.001)
    )
