"""A model with no rows, whose parameters are all arguments of the user's function."""

import functools
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.likelihoods.custom import bridge
from bayesreg.likelihoods.custom.parameters import check_signature, read_priors
from bayesreg.likelihoods.custom.search import Findings, Search
from bayesreg.likelihoods.custom.target import CustomTarget, scaled, unidentified
from bayesreg.model.base import Model
from bayesreg.model.estimates import MLFit
from bayesreg.options import Options
from bayesreg.priors.density import natural, unconstrained
from bayesreg.priors.joint import JointPrior, Parameter
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.runtime.parallel import one_blas_thread, serial
from bayesreg.targets.base import Target
from bayesreg.targets.columns import Columns, triangle
from bayesreg.targets.likelihood import CompiledLikelihood, pack
from bayesreg.targets.modes import highest_peak, inside_bounds

_WITHIN_REACH, _WORTH_A_NOTE = 6.0, 20.0
"""Distances from the posterior's centre, in its standard deviations."""


class CustomModel(Model):
    """`initial` has the user's starting values, from which the search for modes also starts."""

    def __init__(
        self, loglike: Callable[..., Any], priors: Mapping[str, Any], vectorized: bool, initial: Any, notes: Notes
    ) -> None:
        self.notes, self.power, self.initial = notes, 1.0, initial
        places, self.joint = read_priors(priors)
        self.priors = dict(priors)
        check_signature(loglike, list(places))
        self.function = bridge.Function(loglike, places, len(self.parameters), vectorized)
        self.columns = Columns(np.zeros((0, 0)), np.zeros(0), np.zeros((0, 0)), np.zeros(0, bool))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.joint.parameters

    def loglike(self, x: Floats) -> float:
        return self.likelihood.evaluate(np.zeros(0), x)[0]

    @functools.cached_property
    def ml(self) -> MLFit:
        flat = JointPrior(self.parameters, 0)
        return MLFit.at(highest_peak(self.target_at(x, flat) for x in self.starts()))

    @property
    def interpreted(self) -> bool:
        """Whether the likelihood is called through Python, and so from one thread only."""
        return not self.function.native

    def cloned(self, k: int) -> CustomModel:
        """The model with its likelihood raised to the power `k`."""
        clone = self.with_priors({})
        clone.power *= k
        return clone

    def with_priors(self, priors: Any) -> CustomModel:
        """The model with some of its priors replaced."""
        if not isinstance(priors, Mapping):
            raise ModelError(f"priors takes a dict of the priors to replace, by parameter, not {priors!r}.")
        for name in priors.keys() - self.priors.keys():
            raise unknown("parameter", name, self.priors)
        function = self.function
        new = CustomModel(
            function.function, {**self.priors, **priors}, function.vectorized, self.initial, Notes(quiet=True)
        )
        new.power = self.power
        return new

    @property
    def likelihood(self) -> CompiledLikelihood:
        size = len(self.parameters)
        data = pack([*self.joint.bounds, np.full(size, 1e-5)], self.function.addresses, [[self.power]])
        return CompiledLikelihood(bridge.compiled, data, 0, scratch=(3, size))

    def prior(self, options: Options) -> JointPrior:
        if others := [option for option in options.priors if option != "prior"]:
            raise ModelError(f"mcmc takes its priors in priors=, not as {listing(others)}.")
        return self.joint

    def fingerprint(self) -> list[object]:
        """The data are inside the user's function, so its values stand for them."""
        return [
            self.joint.names,
            self.power,
            [f"{value:.9g}" for value in self.function.values(np.array(self.starts()))],
        ]

    def starts(self) -> list[Floats]:
        return self._starts

    @functools.cached_property
    def _starts(self) -> list[Floats]:
        """The user's, the priors' medians, and for other modes some draws from the priors, half of them the best."""
        points = self._candidates()
        self._check_result(points[0])
        values = self.function.values(points)
        if not (fine := np.flatnonzero(values > -np.inf)).size:
            if self.function.failures:
                raise self._failure(self.function.failures[0], "No other starting point that was tried works, either.")
            raise ModelError(
                f"The log likelihood is -inf at {self._describe(points[0])} and at {len(points) - 1} other points "
                "from the priors. Give a start with bayes=dict(initial={...}), or bounds in the priors."
            )
        if not np.allclose([float(self.function.call(x)) for x in points[fine[:3]]], values[fine[:3]], 1e-6, 1e-6):
            cause = "mixes up the draws in a batch, or is random" if self.function.vectorized else "is random"
            raise ModelError(f"The log likelihood gave two values at the same parameters, so it {cause}.")
        count = int(np.clip(48 // points.shape[1], 2, 12))
        first, rest = np.split(fine, [len(self.initial) + 1])
        best = rest[np.argsort(-values[rest], kind="stable")[: count // 2]]
        return list(points[list(dict.fromkeys([*first, *best, *rest]))[: len(self.initial) + count]])

    def _draws(self, n: int, rng: np.random.Generator) -> Floats:
        """From the priors, in pairs. Under an improper prior they are of every size, and a pair has opposite signs."""
        bounds = self.joint.bounds
        free = np.isinf(bounds[0]) & np.isinf(bounds[1])
        theta = rng.standard_normal((n // 2, len(free))) * np.geomspace(0.5, np.where(free, 1000, 5), n // 2)
        draws = self._natural(np.vstack([theta, -theta]))
        for a in self.joint.assignments:
            if a.prior.proper:
                with np.errstate(all="ignore"):
                    draws[:, a.indices] = a.prior.sample(len(draws), rng).reshape(len(draws), -1)
        return draws

    def _unconstrained_draws(self, n: int, rng: np.random.Generator) -> Floats:
        with np.errstate(all="ignore"):
            theta = unconstrained(self._draws(n, rng), self.joint.bounds)
        return np.where(np.isfinite(theta), theta, 0.0)

    def _natural(self, theta: Floats) -> Floats:
        return np.array([natural(column, *pair)[0] for column, pair in zip(theta.T, self.joint.bounds.T)]).T

    def _candidates(self) -> Floats:
        bounds = self.joint.bounds
        free = np.isinf(bounds[0]) & np.isinf(bounds[1])
        draws, plain = self._draws(100, np.random.default_rng(0)), self._natural(np.zeros((1, len(free))))[0]
        centre = np.median(draws, axis=0)
        centre = np.where(free | (np.abs(unconstrained(centre, bounds)) < 50), centre, plain)  # As under a vague gamma.
        points = np.vstack([*(self.with_values(centre, values) for values in self.initial), centre, plain, draws])
        return np.asarray(np.where((points > bounds[0]) & (points < bounds[1]), points, centre))

    def _check_result(self, x: Floats) -> None:
        try:
            value = self.function.call(x)
        except ModelError as refusal:
            raise ModelError(f"The log likelihood cannot be used: {refusal}") from None
        except ArithmeticError, ValueError:  # These may depend on the point.
            return
        except Exception:
            error = self._failure(x, "")
        else:
            if isinstance(value, Real) or (np.shape(value) == () and hasattr(value, "__float__")):
                return
            shape = f" of shape {np.shape(value)}. Sum over the observations" if np.ndim(value) else ""
            error = ModelError(f"The log likelihood must return one number, not a {type(value).__name__}{shape}.")
        raise error

    def _describe(self, x: Floats) -> str:
        return listing((f"{name}={value:.6g}" for name, value in zip(self.joint.names, x)), 40)

    def _failure(self, x: Floats, remark: str) -> ModelError:
        """The error for a point at which the function fails. It is called again there, to see how."""
        cause = None
        try:
            what = f"is {float(self.function.call(x))}".replace("nan", "NaN")
        except Exception as raised:
            cause, what = raised, f"raised {type(raised).__name__} ({str(raised).strip()})"
        error = ModelError(f"The log likelihood {what} at {self._describe(x)}. {remark}".strip())
        error.__cause__ = cause
        return error

    def target_at(self, x: Floats, prior: JointPrior) -> CustomTarget:
        centre, size = unconstrained(inside_bounds(x, prior.bounds), prior.bounds), len(x)
        return scaled(CustomTarget(
            self.likelihood, self.columns, prior, centre, np.eye(size), np.zeros(0), np.zeros((0, size)), 1.0,
            function=self.function,
        ))  # fmt: skip

    @functools.cached_property
    def findings(self) -> Findings:
        with serial(), one_blas_thread():
            starts = [self.target_at(x, self.joint) for x in self.starts()]
            found = Search(starts, self._unconstrained_draws).run(len(self.initial))
        if not found.unbounded.any():
            self._judge_failures(found.target.center, found.target.root, _WITHIN_REACH / 2, 0.0)
        return found

    def target(self, prior: JointPrior) -> Target:
        return self.findings.target

    def _judge_failures(self, centre: Floats, root: Floats, reach: float, worth_a_note: float) -> None:
        """Samplers try points far out, where any formula overflows. A failure matters if the posterior comes near."""
        if not (failures := self.function.failures):
            return
        sd = np.linalg.norm(root, axis=1)
        with np.errstate(all="ignore"):
            offsets = (unconstrained(np.array(failures), self.joint.bounds) - centre) / sd
            distance = np.linalg.norm(np.linalg.pinv(root / sd[:, None]) @ offsets.T, axis=0) - np.sqrt(len(sd) - 1)
        nearest = int(np.argmin(np.nan_to_num(distance, nan=np.inf)))
        remedy = "Return -inf where the parameters are impossible, or rule those values out with the priors' bounds."
        if distance[nearest] < reach:
            raise self._failure(failures[nearest], f"That is within the posterior's reach. {remedy}")
        if distance[nearest] < worth_a_note:
            remark = f"That is far out in the posterior's tail, and was given zero density. {remedy}"
            self.notes.add(str(self._failure(failures[nearest], remark)))

    @functools.cached_property
    def _unidentified(self) -> Bools:
        with serial():
            return unidentified(self.findings.target)

    def review(self, prior: JointPrior, x: Floats) -> None:
        target, unbounded, _, _ = self.findings
        if unbounded.any():
            return
        theta = unconstrained(x, prior.bounds)
        centre, root = target.center, target.root
        if len(x) > 50 * x.shape[1] and np.isfinite(theta).all() and np.ptp(theta, axis=0).all():
            centre = theta.mean(axis=0)
            root = triangle((theta - centre) / np.sqrt(len(x))).T
        self._judge_failures(centre, root, _WITHIN_REACH, _WORTH_A_NOTE)
        if self._unidentified.any() and not self.complaints(x):
            self.notes.add(
                f"The data do not identify {self._names(self._unidentified)}: the likelihood is flat in some "
                "direction, along which the priors alone set the posterior."
            )

    def _names(self, which: Bools) -> str:
        return listing(np.array(self.joint.names)[which])

    def complaints(self, chains: Floats) -> list[str]:
        target, unbounded, doubt, _ = self.findings
        if unbounded.any():
            return [f"the posterior seems improper, since it does not fall off in {self._names(unbounded)}"]
        loose = self._unidentified & target.elongated
        if loose.any():
            return [f"the data identify only a combination of {self._names(loose)}, which wander over their priors"]
        return [doubt] if doubt else []

    def information(self) -> dict[str, Any]:
        function = self.function
        kind = "compiled by Numba" if function.native else "vectorized" if function.vectorized else "Python"
        return {"Log Likelihood": f"{getattr(function.function, '__name__', 'function')} ({kind})"}
