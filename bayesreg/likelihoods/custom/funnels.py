"""Funnels: as a scale parameter shrinks it squeezes others, and the density rises without limit where there is no mass.

Given the scale, the rest usually have a smooth peak. So the posterior is approximated slice by slice along the scale.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from bayesreg.likelihoods.custom.target import CustomTarget, measured
from bayesreg.priors import Normal
from bayesreg.priors.density import natural
from bayesreg.priors.joint import Assignment
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.modes import Peak, climb
from bayesreg.thresholds import NEGLIGIBLE_LOG_MASS

NECK = 4.0
"""A scale whose log is this far from the bulk's is in the neck."""
_SQUEEZED = 1e-3
"""Only a climb that narrows some parameter by this factor is examined."""
_UNRESOLVED = 1e-13
"""A width below this share of a parameter's value, or of 1, is lost in rounding."""
_DEPTH = 9.0
"""Slices go on until they have this much less log mass than the heaviest."""
_REACH = 30.0
"""How far the log of the scale is followed each way."""
_PIN = 0.01
"""The SD of the prior that holds the log of the scale still."""


def squeezing_scale(start: CustomTarget, end: Peak) -> int | None:
    """If the climb from `start` ended in a spike with no mass, the parameter that led it there. `end` is `measured`."""
    centre, widths = end.target.center, np.diag(end.target.root)
    squeezed = widths < _SQUEEZED * np.diag(start.root)
    if squeezed.all() or not squeezed.any():
        return None
    restored = {
        int(j): measured(replace(start, center=np.where(np.arange(start.dim) == j, start.center, centre)))
        for j in np.flatnonzero(~squeezed)
    }
    scale = max(restored, key=lambda j: restored[j].target.log_volume)
    unresolved = (widths < _UNRESOLVED * np.maximum(np.abs(centre), 1.0))[squeezed].any()
    if unresolved and restored[scale].target.log_volume > end.target.log_volume + NEGLIGIBLE_LOG_MASS:
        return scale
    return scale if restored[scale].log_mass > end.log_mass + NEGLIGIBLE_LOG_MASS else None


def slices(start: CustomTarget, scale: int) -> list[Peak]:
    """Normal approximations that overlap along parameter `scale`. Empty if they do not cover the posterior."""
    step = min(0.8 / math.sqrt(start.dim), 0.4)  # The more parameters a step rescales, the less neighbours overlap.
    found: dict[int, Peak] = {}
    for places in (itertools.count(0), itertools.count(-1, -1)):
        last = found[0].target if found else start
        for place in places:
            peak = given(replace(start, center=last.center, root=last.root), scale, start.center[scale] + place * step)
            if not peak.converged or abs(place) * step > _REACH:
                return []
            found[place], last = peak, peak.target
            if peak.log_mass < max(other.log_mass for other in found.values()) - _DEPTH:
                break
    ordered = [found[place] for place in sorted(found)]
    tangents = np.gradient([peak.target.center for peak in ordered], axis=0)
    return [_widened(peak, scale, 0.7 * tangent) for peak, tangent in zip(ordered, tangents)]


def reach_neck(peaks: list[Peak], scale: int) -> bool:
    """Whether slices with mass go on into the neck."""
    return bool(peaks) and abs(peaks[-1].target.center[scale] - peaks[0].target.center[scale]) > 1.5 * NECK


def given(target: CustomTarget, j: int, theta: float) -> Peak:
    """The peak with unconstrained parameter `j` held at `theta` by a further prior."""
    prior = target.prior
    x, slope, _, _ = natural(theta, *prior.bounds[:, j])
    pin = Assignment((j,), Normal(float(x), sd=_PIN * abs(float(slope))))
    centre = np.where(np.arange(target.dim) == j, theta, target.center)
    peak = climb(replace(target, center=centre, prior=replace(prior, assignments=(*prior.assignments, pin))), 30)
    free = replace(peak.target, prior=prior)
    return Peak(free, float(free.log_density(np.zeros((1, free.dim)))[0][0]), peak.converged)


def _widened(peak: Peak, j: int, change: Floats) -> Peak:
    """With the axis along which parameter `j` was held replaced by this change in the parameters."""
    root = peak.target.root
    held = root[j] / np.linalg.norm(root[j])
    return peak._replace(target=replace(peak.target, root=root + np.outer(change - root @ held, held)))
