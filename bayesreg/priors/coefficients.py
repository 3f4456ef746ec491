"""The `coeffprior` option, in all its forms, to assignments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.io.tables import as_frame
from bayesreg.priors.base import Prior
from bayesreg.priors.distributions import Discrete, Jeffreys, Mixture, StudentT, Uniform, Zellner
from bayesreg.priors.joint import Assignment
from bayesreg.priors.normal import Gaussian, Normal
from bayesreg.runtime.arrays import Bools, Floats

_NAMED = {"uniform": Uniform, "jeffreys": Jeffreys, "normal": Normal, "zellner": Zellner}


@dataclass(frozen=True)
class Coefficients:
    """What a prior may need to know of the model."""

    names: list[str]
    root: Floats
    """A square matrix R with R'R = X'X."""
    variances: Callable[[], Floats]
    """The maximum likelihood variances, computed on request."""
    terms: Mapping[str, list[str]] = field(default_factory=dict)
    unanchored: frozenset[str] = frozenset()
    """Terms with a factor whose reference level the user did not choose."""
    aliased: Sequence[str] = ()
    dispersion: int = -1
    """The index of the parameter that a conditional prior is scaled by."""


@dataclass(frozen=True)
class CoefficientPriors:
    """What the user chose for `count` coefficients."""

    count: int
    assignments: list[Assignment]
    jeffreys: Jeffreys | None = None
    title: str = ""

    @property
    def unstated(self) -> Bools:
        """The coefficients that are left to the model's default."""
        return ~np.isin(np.arange(self.count), [j for assignment in self.assignments for j in assignment.indices])


def choose(given: object, model: Coefficients, notes: Notes) -> CoefficientPriors:
    count = len(model.names)
    if given is None:
        return CoefficientPriors(count, [])
    if isinstance(given, Mapping):
        return CoefficientPriors(count, list(_by_name(given, model, notes)))
    prior = as_prior(given, [*model.names, *model.aliased])
    if isinstance(prior, Jeffreys):
        title = "Conditional Jeffreys' Prior" if prior.conditional else "Jeffreys' Prior"
        return CoefficientPriors(count, [], prior, title)
    names = _labels(prior) or model.names
    title = f"Zellner's g Prior (g = {prior.g:g})" if isinstance(prior, Zellner) else ""
    return CoefficientPriors(count, list(_assign(prior, _known(names, model, notes), model)), title=title)


def as_prior(given: Any, known: Sequence[str] = ()) -> Prior:
    """A prior given as itself, by name, or as SAS's data set."""
    if isinstance(given, str):
        if given.lower() not in _NAMED:
            raise unknown("coefficient prior", given, _NAMED)
        return _NAMED[given.lower()]()
    if isinstance(given, pd.DataFrame) or hasattr(given, "to_pandas"):
        return _from_frame(as_frame(given), known)
    if not isinstance(given, Prior) or isinstance(given, Discrete):
        raise ModelError(f"{given!r} is not a prior for coefficients. Use one such as priors.Normal(sd=1).")
    if given.on is not None:
        raise ModelError(f"on= is for the SD of a random effect, not for coefficients: {given!r}.")
    return given


def _labels(prior: Prior) -> list[str] | None:
    parts = prior.parts
    return list(dict.fromkeys(n for part in parts if isinstance(part, Normal) for n in part.names or ())) or None


def _known(names: Sequence[str], model: Coefficients, notes: Notes) -> list[str]:
    for name in names:
        if name in model.aliased:
            notes.add(f"The prior for {name} is not used, because that column is aliased and was left out.")
        elif name not in model.names:
            raise unknown("coefficient or term in coeffprior:", name, dict.fromkeys([*model.names, *model.terms]))
    return [name for name in names if name in model.names]


def _by_name(given: Mapping[str, Any], model: Coefficients, notes: Notes) -> Iterator[Assignment]:
    """A coefficient's own entry goes before its term's."""
    members = {key: model.terms[key] if key in model.terms and key not in model.names else [key] for key in given}
    for key, value in given.items():
        prior = as_prior(value, [*model.names, *model.aliased])
        if isinstance(prior, Jeffreys):
            raise ModelError("Jeffreys' prior is for all coefficients together: write coeffprior='jeffreys'.")
        whole_term = key in model.terms and key not in model.names
        if whole_term and key in model.unanchored and _off_centre(prior):
            raise ModelError(
                f"The prior for {key} is not centred on zero, so its meaning depends on the reference level. Set "
                f"ref=, or name the coefficients: {listing(model.terms[key])}."
            )
        names = members[key]
        if len(names) > 1:
            taken = {name for other in members.values() if set(other) < set(names) for name in other}
            names = [name for name in names if name not in taken]
        if (labels := _labels(prior)) and set(labels) != set(names):
            raise ModelError(f"The prior given for {key} is labelled for {listing(labels)}.")
        yield from _assign(prior, _known(names, model, notes), model)


def _off_centre(prior: Prior) -> bool:
    if isinstance(prior, Mixture):
        return any(map(_off_centre, prior.priors))
    return (
        bool(np.any(np.asarray(prior.mean if isinstance(prior, Normal | StudentT) else 0.0) != 0))
        or prior.support[0] != -prior.support[1]
    )


def _assign(prior: Prior, names: list[str], model: Coefficients) -> Iterator[Assignment]:
    indices = tuple(model.names.index(name) for name in names)
    parts = prior.parts
    conditional = {isinstance(part, Normal) and part.conditional for part in parts}
    if conditional != {False} and (model.dispersion < 0 or len(conditional) > 1):
        raise ModelError(
            "A conditional prior needs a normal, gamma or inverse Gaussian model with unknown dispersion, "
            "and in a Mixture every part must be conditional."
        )
    settings: dict[str, Any] = {"by": model.dispersion, "by_power": 0.5, "label": "with variance times Dispersion"}
    settings = settings if True in conditional else {}
    settings["from_data"] = any(
        isinstance(part, Zellner) or (isinstance(part, Normal) and part.relvar) for part in parts
    )
    settings["diffuse"] = isinstance(prior, Zellner) and prior.g <= Zellner().g

    def whole(resolved: list[Prior]) -> Prior:
        return Mixture(resolved, prior.weights) if isinstance(prior, Mixture) else resolved[0]

    normals = [part for part in parts if isinstance(part, Normal)]
    together = any(isinstance(part, Zellner) for part in parts) or any(part.cov is not None for part in normals)
    if together or (len(parts) > 1 and not all(part.scalar for part in normals)):
        joint = [_gaussian(part, names, indices, model) for part in parts]
        if indices:
            yield Assignment(indices, whole([g if len(indices) > 1 else g.one(0) for g in joint]), **settings)
        return
    each = [
        _normals(part, names, indices, model) if isinstance(part, Normal) else [part] * len(names) for part in parts
    ]
    for index, resolved in zip(indices, zip(*each)):
        yield Assignment((index,), whole(list(resolved)), **settings)


def _moments(prior: Normal, names: list[str], indices: tuple[int, ...], model: Coefficients) -> tuple[Floats, Floats]:
    if prior.relvar is not None:
        prior = replace(prior, relvar=None, var=prior.relvar * model.variances()[list(indices)])
    return prior.moments(names)


def _normals(prior: Normal, names: list[str], indices: tuple[int, ...], model: Coefficients) -> list[Prior]:
    mean, covariance = _moments(prior, names, indices, model)
    pairs = zip(mean.tolist(), np.sqrt(np.diag(covariance)).tolist())
    return [Normal(centre, sd=sd, lower=prior.lower, upper=prior.upper) for centre, sd in pairs]


def _gaussian(prior: Prior, names: list[str], indices: tuple[int, ...], model: Coefficients) -> Gaussian:
    if isinstance(prior, Zellner):
        return Gaussian(np.zeros(len(names)), np.sqrt(prior.g) * np.linalg.qr(model.root[:, indices], mode="r"))
    if not isinstance(prior, Normal) or np.isfinite(prior.support).any():
        raise ModelError(f"A Mixture over several coefficients takes Normal priors without bounds, not {prior!r}.")
    mean, covariance = _moments(prior, names, indices, model)
    return Gaussian(mean, Normal.root(covariance))


def _from_frame(frame: pd.DataFrame, known: Sequence[str]) -> Normal:
    """SAS's prior data set: a column per coefficient, and rows whose _TYPE_ is MEAN, and VAR, PRECISION or COV.

    As in SAS, letter case is ignored, except between names that differ in nothing else.
    """
    spelling = {name.lower(): name for name in ("_TYPE_", "_NAME_", *known)}

    def spelt(name: Any) -> str:
        text = str(name).strip()
        return text if text in known else spelling.get(text.lower(), text)

    frame = frame.rename(columns=spelt)
    if frame.columns.has_duplicates:
        raise ModelError(
            f"The prior data set has two columns for {listing(frame.columns[frame.columns.duplicated()])}."
        )
    if "_TYPE_" not in frame:
        raise ModelError("A prior data set needs a column _TYPE_, with a row MEAN and a row VAR or rows COV.")
    kind = frame["_TYPE_"].astype(str).str.strip().str.upper().to_numpy()
    values = frame.drop(columns=["_TYPE_", "_NAME_"], errors="ignore").dropna(axis=1, how="all")
    spread = [name for name in kind if name != "MEAN"]
    if len(spread) != len(kind) - 1 or not (spread in (["VAR"], ["PRECISION"]) or set(spread) == {"COV"}):
        raise ModelError(
            f"A prior data set has one MEAN row, and one VAR or PRECISION row or COV rows, not {listing(kind)}."
        )
    if not values.shape[1]:
        raise ModelError("A prior data set needs a column of numbers for at least one coefficient.")
    mean, rows = values[kind == "MEAN"].iloc[0], values[kind != "MEAN"]
    if spread[0] != "COV":
        return Normal(mean, **{spread[0].lower(): rows.iloc[0]})
    names = [spelt(name) for name in frame["_NAME_"][kind == "COV"].dropna()] if "_NAME_" in frame else []
    return Normal(mean, cov=_covariance(rows, [name for name in names if name]))


def _covariance(rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The COV rows under their names. Rows with none are in the order of the columns."""
    if len(names) == len(rows):
        return rows.set_axis(names)
    matrix = rows.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if names or len(rows) != rows.shape[1] or not np.allclose(matrix, matrix.T, atol=0):
        raise ModelError(
            "Name every COV row of the prior data set in a column _NAME_, or name none and give a symmetric matrix, "
            "with its rows in the order of the columns."
        )
    return rows.set_axis(rows.columns)
