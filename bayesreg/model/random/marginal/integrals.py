"""The log likelihood with the effects integrated out, and its gradient."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from bayesreg.model.least_squares import NormalRows
from bayesreg.model.random.marginal.curvature import Curvature, Point
from bayesreg.model.random.marginal.effects import Effects
from bayesreg.model.random.marginal.elimination import Plan, Precision
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.columns import Columns, invert_upper
from bayesreg.targets.likelihood import CompiledLikelihood

AT_MODE = 1e-17
"""The Newton decrement at which the effects are at their mode. Differences of the gradient need it this small."""
NEAR_MODE = 1e-8
"""Below this decrement, it is rounding error that stops the progress."""
SMALL_CHANGE = 1e-4
"""In a log likelihood. With counts in the millions, its rounding error comes near this."""
CANCELLED = 1e-4
"""If the effects leave less than this share of a column's sum of squares, a subtraction would lose too many digits."""
SCAN_STEP, SCAN_STEPS = 0.2, 20
"""Other modes are sought this many steps to each side of a level's effect, in SDs."""


class Values(NamedTuple):
    """Of the parameters, or of the derivatives by them."""

    beta: Floats
    aux: Floats
    roots: list[Floats]


class Evaluation(NamedTuple):
    loglike: float
    gradient: Values
    effects: Floats
    """Their conditional modes."""
    profiled: tuple[Floats, Floats] | None = None
    """The best coefficients for the other parameters, and their covariance, where those are known exactly."""


class Integral(Protocol):
    def __call__(self, values: Values) -> Evaluation:
        """Raises `LinAlgError` where the integral cannot be computed."""

    def move_to_higher_modes(self, values: Values) -> bool:
        """Whether the effects have a higher mode than the one in use. If so, it is used from now on."""
        return False


class NormalIntegral(Integral):
    """Exact, and with the coefficients profiled out. The dispersion is the one auxiliary, or else 1."""

    def __init__(self, rows: NormalRows, columns: Columns, plan: Plan) -> None:
        self.rows, self.plan, self.to_beta = rows, plan, invert_upper(columns.root)
        basis, response = columns.matrix @ self.to_beta, rows.mean - columns.offset
        self.rough = np.linalg.solve(basis.T @ basis, response @ basis)
        """Coefficients that are taken out first so that the response's origin costs no digits."""
        self.columns = np.column_stack([basis, response - basis @ self.rough])
        weighted = rows.weight[:, None] * self.columns
        self.gram, self.border = weighted.T @ self.columns, plan.effects.transposed @ weighted
        self.products = plan.effects.cross_products(rows.weight)

    def __call__(self, values: Values) -> Evaluation:
        rows, effects, roots = self.rows, self.plan.effects, values.roots
        phi, transposed = values.aux[0] if len(values.aux) else 1.0, [root.T for root in roots]
        weight = rows.weight / phi
        precision = Precision(self.plan, {pair: block / phi for pair, block in self.products.items()}, roots)
        border = effects.times(transposed, self.border / phi)
        solved = precision.solve(border)
        gram = self.gram / phi - border.T @ solved
        if cancelled := (np.diag(gram) < CANCELLED * np.diag(self.gram) / phi).any():
            left = self.columns - effects.predictor(roots, solved)
            gram = (left.T * weight) @ left + solved.T @ solved
        covariance = np.linalg.inv(gram[:-1, :-1])
        shift = covariance @ gram[:-1, -1]
        contrast = np.append(-shift, 1.0)
        u = solved @ contrast
        b = effects.times(roots, u)
        residual = self.columns @ contrast - effects.matrix @ b
        if cancelled:  # One step of iterative refinement.
            slope = effects.times(transposed, effects.transposed @ (weight * residual)) - u
            residual -= effects.predictor(roots, precision.solve(slope))
        score = weight * residual
        squares = score @ residual + rows.within / phi
        loglike = rows.constant - (rows.observations * np.log(phi) + squares + u @ u + precision.log_determinant) / 2
        slopes = precision.by_roots()
        by_roots = [own - slope for own, slope in zip(effects.outer(effects.transposed @ score, u), slopes)]
        freedom = rows.observations - sum(np.vdot(root, slope) for root, slope in zip(roots, slopes))
        gradient = Values(np.zeros(0), (squares - freedom) / (2 * values.aux), by_roots)
        profiled = self.to_beta @ (self.rough + shift), self.to_beta @ covariance @ self.to_beta.T
        return Evaluation(float(loglike), gradient, b, profiled)


class Mode(NamedTuple):
    u: Floats
    point: Point
    value: float
    """The log likelihood plus the log density of u, without the latter's constant."""
    slope: Floats
    prior: Floats
    """Minus the second derivative of that density."""


type Curving = Callable[[Point, Sequence[Floats], Floats], Curvature]
"""Gives H at a point, for some roots and `Mode.prior`."""


class LaplaceIntegral(Integral):
    """The effects' conditional distribution is taken as normal about its mode. Each search starts from the last."""

    def __init__(
        self, likelihood: CompiledLikelihood, unit: float, columns: Columns, effects: Effects, curving: Curving
    ) -> None:
        self.likelihood, self.unit, self.columns, self.effects = likelihood, unit, columns, effects
        self.curving = curving
        self._u = np.zeros(effects.size)
        self._curvature: Curvature | None = None

    def __call__(self, values: Values) -> Evaluation:
        effects, roots = self.effects, values.roots
        (u, point, value, slope, _), curvature = self.mode(values)
        slopes = curvature.slopes()
        # The determinant also changes because the mode moves. One solve gives that part for every parameter.
        # It takes in what is left of the slope too, which precise data would magnify into a large error.
        pull = curvature.solve(slope - effects.times([root.T for root in roots], effects.transposed @ slopes.eta))
        moved = point.along(effects.predictor(roots, pull))
        by_eta = point.score - slopes.eta + moved.score
        direct, indirect = (
            effects.outer(effects.transposed @ by_eta, u),
            effects.outer(effects.transposed @ point.score, pull),
        )
        by_roots = [a + b - c for a, b, c in zip(direct, indirect, slopes.roots)]
        gradient = Values(by_eta @ self.columns.matrix, point.aux_score - slopes.aux + moved.aux, by_roots)
        return Evaluation(value - curvature.log_determinant / 2, gradient, effects.times(roots, u))

    def density(self, roots: Sequence[Floats], u: Floats) -> tuple[float, Floats, Floats]:
        """The log density of u without its constant, its derivative, and minus its second derivative."""
        return -float(u @ u) / 2, -u, np.ones(len(u))

    def _conditional(self, values: Values) -> Callable[[Floats], Mode]:
        """The effects' conditional density, as a function of u."""
        effects, roots = self.effects, values.roots
        fixed, transposed = self.columns.offset + self.columns.matrix @ values.beta, [root.T for root in roots]

        def at(u: Floats) -> Mode:
            point = Point(self.likelihood, self.unit, fixed + effects.predictor(roots, u), values.aux)
            value, slope, prior = self.density(roots, u)
            slope = slope + effects.times(transposed, effects.transposed @ point.score)
            return Mode(u, point, point.value + value, slope, prior)

        return at

    def move_to_higher_modes(self, values: Values) -> bool:
        """A level with only zeros, say, may have a very low mean, or an ordinary mean and all its zeros extra.

        All the levels of a factor move together, and each one's gain is the integral of its own slope.
        """
        if self.likelihood.log_concave:
            return False
        at, effects = self._conditional(values), self.effects
        here = at(self._u)
        u = here.u.copy()
        for f, root in enumerate(values.roots):
            direction = np.zeros(effects.size)
            effects.split(direction)[f][..., 0] = axis = root[0] / (np.linalg.norm(root[0]) or 1.0)
            best, shift = np.zeros((2, len(effects.factors[f].levels)))
            for step in (-SCAN_STEP, SCAN_STEP):
                gain, before = np.zeros((2, len(best)))
                for distance in step * np.arange(1, SCAN_STEPS + 1):
                    if not np.isfinite((there := at(here.u + distance * direction)).value):
                        break
                    slope = effects.split(there.slope)[f][..., 0] @ axis
                    gain, before = gain + step * (before + slope) / 2, slope
                    shift[gain > best] = distance
                    best = np.fmax(best, gain)
            effects.split(u)[f][..., 0] += shift[:, None] * axis
        if not at(u).value > here.value + NEAR_MODE:
            return False
        self._u, self._curvature = u, None
        return True

    def mode(self, values: Values) -> tuple[Mode, Curvature]:
        """Newton's method. H is costly, so an old one serves for as long as it makes quick progress."""
        at, roots, curvature, last = self._conditional(values), values.roots, self._curvature, np.inf
        here = max(at(np.zeros(self.effects.size)), at(self._u), key=lambda start: start.value)
        if not np.isfinite(here.value):
            raise np.linalg.LinAlgError("The likelihood is zero here.")
        for _ in range(100):
            fresh = curvature is None
            if curvature is None:
                curvature, definite = self._definite(here, roots)
            step = curvature.solve(here.slope)
            decrement = float(here.slope @ step)
            stalled = decrement > last / 10 and (decrement < NEAR_MODE or not fresh)
            better = None if stalled or decrement < AT_MODE else _step(at, here, step)
            if better is not None:
                here, last = better, decrement
            elif not fresh:
                curvature = None
            elif definite and decrement < NEAR_MODE:
                self._u, self._curvature = here.u, curvature
                return here, curvature
            else:
                break
        raise np.linalg.LinAlgError("The effects have no mode here.")

    def _definite(self, here: Mode, roots: Sequence[Floats]) -> tuple[Curvature, bool]:
        """H if it is positive definite. Otherwise a stiffer matrix that is, and so points uphill."""
        for stiffness in 4.0 ** np.arange(12):
            try:
                return self.curving(here.point, roots, stiffness * here.prior), stiffness == 1
            except np.linalg.LinAlgError:
                continue
        raise np.linalg.LinAlgError("The likelihood has no curvature here.")


def gains(change: float, step: Floats, before: Floats, after: Floats) -> bool:
    """Whether a step is good, from the change in a log likelihood and its gradients at the two ends.

    A small change may be all rounding error, so it is judged by the slopes, as Hager and Zhang do.
    """
    slope = float(before @ step)
    return change > slope / 100 or (abs(change) < SMALL_CHANGE and abs(float(after @ step)) < 0.9 * slope)


def _step(at: Callable[[Floats], Mode], here: Mode, step: Floats) -> Mode | None:
    """Halve a step until it gains."""
    for _ in range(30):
        there = at(here.u + step)
        if gains(there.value - here.value, step, here.slope, there.slope):
            return there
        step = step / 2
    return None


class GammaFrailtyIntegral(LaplaceIntegral):
    """Exact, for one gamma frailty that multiplies the hazard. `events` counts each level's.

    Given the data a frailty is gamma again, so the integral is the value at the mode plus a function of the SD alone.
    """

    def __init__(
        self,
        likelihood: CompiledLikelihood,
        unit: float,
        columns: Columns,
        effects: Effects,
        curving: Curving,
        events: Floats,
    ) -> None:
        super().__init__(likelihood, unit, columns, effects, curving)
        self.events = events

    def density(self, roots: Sequence[Floats], u: Floats) -> tuple[float, Floats, Floats]:
        b = roots[0].item() * u
        return -float(u**2 @ _exp_remainder(b)[0]), -u * special.exprel(b), np.exp(b)

    def __call__(self, values: Values) -> Evaluation:
        (u, point, value, _, _), _ = self.mode(values)
        sd, events = values.roots[0].item(), self.events
        growth = 1 + events * sd**2
        (before, before_slope), (after, after_slope) = _stirling(np.array(sd**2)), _stirling(sd**2 / growth)
        value += np.sum(after - before - np.log(growth) / 2)
        by_sd = (self.effects.transposed @ point.score) @ u - u**3 @ _exp_remainder(sd * u)[1]
        by_sd += 2 * sd * np.sum(after_slope / growth**2 - before_slope - events / growth / 2)
        gradient = Values(point.score @ self.columns.matrix, point.aux_score, [np.full((1, 1), by_sd)])
        return Evaluation(float(value), gradient, sd * u)


def _exp_remainder(x: Floats) -> tuple[Floats, Floats]:
    """(exp(x) - 1 - x) / x**2, and its derivative."""
    bounded = np.clip(x, -700, 700)
    return special.hyp1f1(1, 3, bounded) / 2, special.hyp1f1(2, 4, bounded) / 6


def _stirling(v: Floats) -> tuple[Floats, Floats]:
    """What Stirling's formula leaves out of log gamma(1 / v), and its derivative by v."""
    x = 1 / np.maximum(v, 0.01)
    value = special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    slope = -(special.digamma(x) - np.log(x) + 0.5 / x) * x**2
    series, series_slope = v / 12 - v**3 / 360 + v**5 / 1260, 1 / 12 - v**2 / 120 + v**4 / 252
    return np.where(v < 0.01, series, value), np.where(v < 0.01, series_slope, slope)
