"""Starts for the search for modes where nothing is known of the likelihood, and whether the search can be trusted.

Cheap scans along each parameter show whether there is more than one mode. If so, ever larger searches are made, each
from fresh draws, until several have come upon the same main mode. Points here are unconstrained parameters.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from bayesreg.errors import listing
from bayesreg.likelihoods.custom import funnels
from bayesreg.likelihoods.custom.target import CustomTarget, measured, scaled
from bayesreg.likelihoods.custom.walkers import walk
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.modes import Peak, climb, distinct, whiten, with_modes

_FIRST_SCAN, _SECOND_SCAN, _MOST_SEARCHES = 800, 2000, 7
"""Points in the scan that every model gets and in the first further search, each of which doubles the last."""
_AGREEING = 3
"""Searches that must find the main mode. A higher one, as easy to find, escapes them all less than once in 64."""
_MATTERS = 5.0
"""A new mode within this much log mass of the main one changes the answer."""
_DIP = 1.0
"""The least fall in log density between two modes."""

_RIDGE = "the posterior is a curved ridge, of which a chain may see only a part"
_UNSETTLED = "searches for the main one of many modes disagree (narrow the priors, or give initial values near it)"


class Findings(NamedTuple):
    """A whitened target, and the parameters along which the posterior does not seem to fall off."""

    target: CustomTarget
    unbounded: Bools
    doubt: str = ""
    """Why draws may miss much of the posterior, however well they mix. Empty if there is no such sign."""
    ridge: bool = False
    """Whether the posterior lies along a thin and curved ridge."""


class Search:
    """`draw` gives so many points from the priors. Peaks that are not smooth are `measured`, and not `converged`."""

    def __init__(self, starts: Sequence[CustomTarget], draw: Callable[[int, np.random.Generator], Floats]) -> None:
        self.starts, self.draw, self.rng = starts, draw, np.random.default_rng(0)
        self.dim = starts[0].dim
        self.plain = replace(starts[0], center=np.zeros(self.dim), root=np.eye(self.dim))
        self.climbs = int(np.clip(24 // self.dim, 2, 6))
        self.near = 2 + np.sqrt(self.dim)
        """A point within this many standard deviations of a peak belongs to it."""
        self.peaks: list[Peak] = []
        self.ridge_height = -np.inf
        self.funnels: set[int] = set()

    def run(self, given: int) -> Findings:
        """The first `given` starts are the user's."""
        reached = []
        for start in self.starts:
            reached.append(self._climb(start))
            if len(reached) == max(4, given) and not any(peak and peak.converged for peak in reached):
                break
        if self.funnels:
            return self._of_funnels()
        if not self.peaks:
            self.peaks.append(measured(self.starts[0]))
        several, settled = not self._on_curved_ridge() and self._has_several_modes(), True
        if several:
            settled = self._settles([peak for peak in reached[:given] if peak])
        if self._on_curved_ridge():
            return self._findings(False, _RIDGE)._replace(ridge=True)
        return self._findings(several, "" if settled else _UNSETTLED)

    def _has_several_modes(self) -> bool:
        highest = self._highest()
        if others := self._other_hills(highest, _FIRST_SCAN):
            self._visit(others)
            return True
        rivals = [peak for peak in self.peaks if peak.converged or peak.value > highest.value - _MATTERS]
        return any(self._parted(highest, peak) for peak in rivals)

    def _highest(self) -> Peak:
        return max(self.peaks, key=lambda peak: peak.value)

    def _parted(self, one: Peak, other: Peak) -> bool:
        """Whether the density dips half way between two peaks."""
        middle = self.plain.log_density((one.target.center + other.target.center)[None] / 2)[0][0]
        return bool(middle < min(one.value, other.value) - _DIP)

    def _on_curved_ridge(self) -> bool:
        """Newton's method stops on such a ridge with a very long axis, or else at many places of one height."""
        highest = self._highest()
        if any(peak.converged and peak.value > highest.value - 1 for peak in self.peaks):
            return False
        level = distinct((peak for peak in self.peaks if peak.value > highest.value - 0.01), self.near)
        scattered = self.dim > 1 and len(level) >= 3 and any(self._parted(highest, peak) for peak in level)
        return scattered or self.ridge_height > highest.value - 1

    def _climb(self, start: CustomTarget) -> Peak | None:
        """The peak above `start`, which is added to `peaks`. None for a spike."""
        try:
            with np.errstate(all="ignore"):
                peak = climb(start, 50)
        except np.linalg.LinAlgError:
            return None
        if not (peak.converged and _bell_shaped(peak.target)):
            top = cast(CustomTarget, peak.target)
            if peak.converged and top.elongated.any() and _drops(top).max() > 100:
                self.ridge_height = max(self.ridge_height, peak.value)
            # Along a flat ridge Newton's steps run far off, and are no help.
            near = np.linalg.norm(start.coordinates(top.center - start.center)) < 1e6
            peak = measured(top)
            if (scale := funnels.squeezing_scale(start, peak)) is not None:
                self.funnels.add(scale)
                return None
            if not near:
                peak = measured(start)._replace(value=peak.value)
        self.peaks.append(peak)
        return peak

    def _visit(self, points: Sequence[Floats]) -> list[Peak]:
        """The peaks above the first of these points. Only those that are not near a known peak cost a climb."""
        reached, climbs = [], 0
        for theta in points[: 8 * self.climbs]:
            peak = next((peak for peak in self.peaks if peak.converged and peak.distance(theta) < self.near), None)
            if peak is None and climbs < self.climbs:
                peak, climbs = self._climb(scaled(replace(self.plain, center=theta))), climbs + 1
            if peak is not None:
                reached.append(peak)
        return reached

    def _other_hills(self, peak: Peak, size: int) -> list[Floats]:
        """Points that a dip parts from `peak` along some one parameter, the highest first."""
        centre, count = peak.target.center, max(size // self.dim, 20)
        distances = np.geomspace(2, 2000, count // 8)[:, None] * np.linalg.norm(peak.target.root, axis=1)
        distances *= self.rng.uniform(0.9, 1.1, distances.shape)
        places = np.vstack([centre, centre - distances, centre + distances, self.draw(3 * count // 4, self.rng)])
        found: list[tuple[float, Floats]] = []
        for j in range(self.dim):
            line = np.tile(centre, (len(places), 1))
            line[:, j] = np.sort(places[:, j])
            values, middle = self.plain.log_density(line)[0], np.searchsorted(line[:, j], centre[j])
            for side in (slice(middle, None), slice(middle, None, -1)):
                outwards = values[side]
                padded = np.pad(outwards, 1, constant_values=-np.inf)
                tops = (outwards > padded[:-2]) & (outwards >= padded[2:])
                tops &= outwards > np.minimum.accumulate(outwards) + _DIP
                found += zip(outwards[tops], line[side][tops])
        return [theta for _, theta in sorted(found, key=lambda pair: -pair[0])]

    def _search_afresh(self, size: int) -> list[Peak]:
        """From the best of `size` draws, then along each parameter for as long as that leads higher."""
        points = self.draw(size, self.rng)
        reached = self._visit(list(points[np.argsort(-self.plain.log_density(points)[0])[: 8 * self.climbs]]))
        height = -np.inf
        while reached and (best := max(reached, key=lambda peak: peak.value)).value > height + _DIP:
            height = best.value
            reached += self._visit(self._other_hills(best, size))
        return reached

    def _settles(self, from_user: list[Peak]) -> bool:
        """Search until enough searches agree on the main mode, and the last found no other that matters."""
        heights, quiet = [], False
        for size in _SECOND_SCAN * 2 ** np.arange(_MOST_SEARCHES):
            known = list(self.peaks)
            heights.append(max((peak.value for peak in self._search_afresh(int(size))), default=-np.inf))
            new = [
                peak.log_mass
                for peak in self.peaks[len(known) :]
                if peak.converged and all(old.distance(peak.target.center) > 1 for old in known if old.converged)
            ]
            quiet = max(new, default=-np.inf) < max(peak.log_mass for peak in self.peaks) - _MATTERS
            highest = self._highest()
            least = highest.value - (0.01 if highest.converged else _DIP)  # A climb stops short of a rough top.
            if quiet and sum(height > least for height in heights) >= _AGREEING:
                return True
        return quiet and any(peak.value > least for peak in from_user)

    def _findings(self, several: bool, doubt: str) -> Findings:
        """Newton's approximation where the highest peak is smooth, and a cloud of walkers where it is not."""
        top, spreading = self._highest().value, np.zeros(self.dim, bool)
        smooth = distinct(peak for peak in self.peaks if peak.converged)
        if any(peak.converged and peak.value > top - 1 for peak in self.peaks):
            target = cast(CustomTarget, whiten([peak.target for peak in smooth]))
        else:
            homes = [self._highest()] if several else sorted(self.peaks, key=lambda peak: -peak.value)
            target, spreading = walk([scaled(cast(CustomTarget, peak.target)) for peak in homes], self.rng)
            if several:
                cloud = Peak(target, top, True)
                others = [peak for peak in self.peaks if cloud.distance(peak.target.center) > self.near]
                target = cast(CustomTarget, with_modes(cloud, distinct([cloud, *others], self.near)[1:]))
        return Findings(_with_edges(target), spreading | _plateaus(target), doubt)

    def _of_funnels(self) -> Findings:
        """Slices along each scale that leads to a spike, through the main smooth peak if there is one."""
        smooth = distinct(peak for peak in self.peaks if peak.converged)
        start = cast(CustomTarget, smooth[0].target) if smooth else self.starts[0]
        for j in start.prior.transformed if smooth else ():  # A climb reveals one funnel at most.
            if j not in self.funnels:
                for change in (-funnels.NECK, funnels.NECK):
                    held = funnels.given(start, j, start.center[j] + change)
                    if held.converged:
                        self._climb(scaled(cast(CustomTarget, held.target)))
        sliced = {scale: funnels.slices(start, scale) for scale in sorted(self.funnels)}
        lost = [scale for scale, peaks in sliced.items() if not peaks]
        deep = [scale for scale, peaks in sliced.items() if funnels.reach_neck(peaks, scale)]
        if lost or len(deep) > 1:  # No slices cover the place where two necks meet.
            names = listing(start.prior.names[scale] for scale in lost or deep)
            self.peaks = smooth or [measured(start)]
            return self._findings(
                False,
                f"the posterior is a funnel in {names}, whose neck may hold mass that no sampler reaches "
                "(give it a proper prior, and build the parameters that it scales from standard normal ones)",
            )
        peaks = sorted((peak for peaks in sliced.values() for peak in peaks), key=lambda peak: -peak.log_mass)
        target = replace(cast(CustomTarget, with_modes(peaks[0], peaks[1:] + smooth[1:])), sliced=True)
        return Findings(_with_edges(target), _plateaus(target))


def _drops(target: DenseTarget) -> Floats:
    """For each axis, the smaller fall of the log density one standard deviation either way."""
    axes = np.eye(target.dim)
    values = target.log_density(np.vstack([np.zeros(target.dim), axes, -axes]))[0]
    return np.asarray((values[0] - values[1:]).reshape(2, -1).min(axis=0))


def _bell_shaped(target: DenseTarget) -> bool:
    drops = _drops(target)
    return bool(((drops > 0.02) & (drops < 5)).all())


def _with_edges(target: CustomTarget) -> CustomTarget:
    axes = 4 * np.eye(target.dim)
    return replace(target, zero_nearby=bool((target.log_density(np.vstack([axes, -axes]))[0] == -np.inf).any()))


def _plateaus(target: CustomTarget) -> Bools:
    """The parameters with an improper prior whose density, far out, falls too slowly to have a finite integral."""
    found = np.zeros(target.dim, bool)
    alone, followed = np.split(target.directions(), 2)
    for j in np.flatnonzero(target.prior.improper):
        for direction in (alone[j], -alone[j], followed[j], -followed[j]):
            logged = np.isfinite(target.prior.bounds[:, j]).any()
            radii = np.array([25.0, 100.0]) / abs(target.root[j] @ direction) if logged else np.array([1e4, 4e4])
            near, far = target.log_density(radii[:, None] * direction)[0]
            found[j] |= far > -np.inf and far > near - 1.001 * np.log(4)
    return found
