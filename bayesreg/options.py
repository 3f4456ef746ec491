"""The `bayes` block, checked once into frozen dataclasses."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, listing, unknown
from bayesreg.io.output import DRAW_FORMATS, check_writable
from bayesreg.runtime import limits
from bayesreg.runtime.arguments import fraction, whole_number

SAMPLERS = ("conjugate", "gamerman", "ars", "im", "rwm", "hmc")
DISPERSION_PRIORS = {"dispersionprior": 1.0, "scaleprior": 0.5, "precisionprior": -1.0}
"""The power of the dispersion that each option's prior is on."""

DIAGNOSTICS: dict[str, dict[str, Any]] = {
    "autocorr": {"lags": (1, 5, 10, 50)},
    "gelman": {"alpha": 0.05, "nchain": 3},
    "geweke": {"frac1": 0.1, "frac2": 0.5},
    "raftery": {"quantile": 0.025, "accuracy": 0.005, "probability": 0.95, "epsilon": 0.001},
    "heidelberger": {"salpha": 0.05, "halpha": 0.05, "eps": 0.1},
    "ess": {},
    "mcse": {},
}
STATISTICS = ("summary", "interval", "cov", "corr")

_ALIASES = {
    "cprior": "coeffprior", "coeff": "coeffprior", "dprior": "dispersionprior", "sprior": "scaleprior",
    "pprior": "precisionprior", "thinning": "thin", "out": "outpost", "diag": "diagnostics", "stats": "statistics",
    "stat": "statistics", "init": "initial", "nchains": "nchain", "arms": "ars", "mcerror": "mcse",
    "heidel": "heidelberger", "percentage": "percent", "summaries": "summary", "intervals": "interval",
}  # fmt: skip
_SETTING_ALIASES = {"q": "quantile", "r": "accuracy", "s": "probability", "n": "nchain"}
_ELSEWHERE = {
    "plots": "Call result.plot() after the fit.",
    "plot": "Call result.plot() after the fit.",
    "metropolis": "sampling='ars' adds the Metropolis step wherever it is needed.",
    "piecewise": "Use family=families.Piecewise(intervals=...), and hazardprior for its prior.",
}


@dataclass(frozen=True)
class TableOptions:
    """Which tables to make from the draws."""

    diagnostics: dict[str, dict[str, Any]] = field(default_factory=lambda: _diagnostics(["autocorr", "geweke", "ess"]))
    statistics: tuple[str, ...] = ("summary", "interval", "corr")
    alpha: tuple[float, ...] = (0.05,)
    percent: tuple[float, ...] = (25.0, 50.0, 75.0)


@dataclass(frozen=True)
class Options:
    seed: int
    nbi: int = 2000
    nmc: int = 10000
    thin: int = 1
    nchain: int = 1
    initial: tuple[dict[str, float], ...] = ()
    initialmle: bool = False
    keep_burnin: bool = False
    sampling: str | None = None
    prior: Mapping[str, Any] | None = None
    """By printed parameter, term or group. The options below are SAS's ways to say the same."""
    coeffprior: Any = None
    dispersionprior: Any = None
    scaleprior: Any = None
    precisionprior: Any = None
    groupprior: Any = None
    hazardprior: Any = None
    shapeprior: Any = None
    weightprior: Any = None
    outpost: Any = None
    progress: bool = True
    tables: TableOptions = field(default_factory=TableOptions)
    fastest: bool = False
    """Whether even a small model goes straight to the fastest exact sampler, as in refits and simulations."""
    given: dict[str, Any] = field(default_factory=dict)
    """The block as the user gave it, under the main names, with its seed."""

    @property
    def priors(self) -> list[str]:
        """The prior options that were set."""
        return [f.name for f in fields(self) if f.name.endswith("prior") and getattr(self, f.name) is not None]

    def reseeded(self, seed: int) -> Options:
        """The options of one fit among many: it has its own seed, writes no file and shows no bar."""
        given = {key: value for key, value in self.given.items() if key != "outpost"}
        return replace(self, seed=seed, outpost=None, progress=False, given=given | {"seed": seed, "progress": False})

    def updated(self, **changes: Any) -> Options:
        """The options for a refit. It writes no file, and a new dispersion prior replaces any of the three."""
        new = _canonical(changes, _OPTIONS, "bayes option")
        if new.get("prior") and isinstance(new["prior"], Mapping):  # None restores one default.
            new["prior"] = {name: p for name, p in {**(self.prior or {}), **new["prior"]}.items() if p is not None}
        replaced = {"outpost", *(DISPERSION_PRIORS if new.keys() & DISPERSION_PRIORS.keys() else ())}
        return read_options({key: value for key, value in self.given.items() if key not in replaced} | new)


_TABLE_OPTIONS = [f.name for f in fields(TableOptions)]
_OPTIONS = [f.name for f in fields(Options) if f.name not in ("tables", "given", "fastest")] + _TABLE_OPTIONS
PRIOR_OPTIONS = [name for name in _OPTIONS if name.endswith("prior") and name not in ("prior", "coeffprior")]
"""SAS's options for the parameters that are not coefficients."""


def read_options(bayes: Any) -> Options:
    if bayes is not True and not isinstance(bayes, Mapping):
        raise ModelError(f"bayes= takes True or a dict such as dict(seed=1), not {bayes!r}.")
    given = _canonical({} if bayes is True else bayes, _OPTIONS, "bayes option")
    given = {key: value for key, value in given.items() if value is not None}
    given.setdefault("seed", secrets.randbelow(10**9))
    values = {key: value for key, value in given.items() if key not in _TABLE_OPTIONS}
    tables = read_table_options({key: given[key] for key in _TABLE_OPTIONS if key in given})
    for key, least in (("seed", 0), ("nbi", 0), ("nmc", 1), ("thin", 1), ("nchain", 1)):
        if key in values:
            values[key] = whole_number(values[key], key, least)
    for key in ("initialmle", "keep_burnin", "progress"):
        if not isinstance(values.get(key, True), bool | np.bool_):
            raise ModelError(f"{key} takes True or False, not {values[key]!r}.")
    if "sampling" in values:
        values["sampling"] = _choice(values["sampling"], SAMPLERS, "sampler")
    if len(clash := [key for key in DISPERSION_PRIORS if key in values]) > 1:
        raise ModelError(f"Give only one of {listing(clash)}: they are priors for the same parameter.")
    if not isinstance(values.get("prior", {}), Mapping):
        raise ModelError(
            "prior takes a dict by parameter, term or group, such as {'x': priors.Normal(sd=1)}. For one prior for all "
            "the coefficients, use coeffprior."
        )
    if "outpost" in values:
        values["outpost"] = check_writable(values["outpost"], DRAW_FORMATS)
    values["initial"] = _initial(values.get("initial", ()))
    values.setdefault("nchain", max(len(values["initial"]), tables.diagnostics.get("gelman", {}).get("nchain", 1)))
    options = Options(**values, tables=tables, given=given)
    if options.thin > options.nmc:
        raise ModelError(f"thin ({options.thin}) is more than nmc ({options.nmc}), so no draw would be kept.")
    if options.nchain > limits.CHAINS:
        raise ModelError(f"nchain is {options.nchain:,}, and the limit is {limits.CHAINS}.")
    if len(options.initial) > options.nchain:
        raise ModelError(f"initial has values for {len(options.initial)} chains, but nchain is {options.nchain}.")
    return options


def read_table_options(options: Mapping[str, Any]) -> TableOptions:
    values = _canonical(options, _TABLE_OPTIONS, "table option")
    values = {key: value for key, value in values.items() if value is not None}
    if "diagnostics" in values:
        values["diagnostics"] = _diagnostics(values["diagnostics"])
    if "statistics" in values:
        values["statistics"] = tuple(_selection(values["statistics"], STATISTICS, "statistic"))
    for key, top in (("alpha", 1), ("percent", 100)):
        if key in values:
            values[key] = tuple(dict.fromkeys(fraction(value, key, top) for value in _several(values[key], key)))
    return TableOptions(**values)


def _several(value: Any, name: str) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
    if not values:
        raise ModelError(f"{name} needs at least one value.")
    return values


def _choice(name: Any, choices: Any, what: str) -> str:
    key = str(name).lower()
    if choices is _OPTIONS and key in _ELSEWHERE:
        raise ModelError(f"There is no bayes option {name!r}. {_ELSEWHERE[key]}")
    aliases = _ALIASES if choices is _OPTIONS else _ALIASES | _SETTING_ALIASES
    key = key if key in choices else aliases.get(key, key)
    if key not in choices:
        raise unknown(what, name, choices)
    return key


def _canonical(options: Mapping[str, Any], choices: Any, what: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in options.items():
        key = _choice(name, choices, what)
        if key in named:
            raise ModelError(f"The {what} {key} is given twice, once as {name!r}.")
        named[key] = value
    return named


def _selection(value: Any, choices: Any, what: str) -> list[str]:
    if isinstance(value, str):
        value = {"all": list(choices), "none": ()}.get(value.lower(), [value])
    if isinstance(value, Mapping) or not hasattr(value, "__iter__"):
        raise ModelError(f"Expected 'all', 'none' or a list for each {what} wanted, not {value!r}.")
    return [_choice(name, choices, what) for name in value]


def _diagnostics(value: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(value, Mapping):
        value = dict.fromkeys(_selection(value, DIAGNOSTICS, "diagnostic"))
    chosen = {}
    for name, given in _canonical(value, DIAGNOSTICS, "diagnostic").items():
        if given is False:
            continue
        if not (given is None or given is True or isinstance(given, Mapping)):
            raise ModelError(f"The options of {name} must be a dict, not {given!r}.")
        settings = _canonical(given if isinstance(given, Mapping) else {}, DIAGNOSTICS[name], f"{name} option")
        for key, setting in settings.items():
            if key == "lags":
                settings[key] = tuple(whole_number(lag, "a lag", 1) for lag in _several(setting, key))
            else:
                settings[key] = whole_number(setting, key, 2) if key == "nchain" else fraction(setting, key)
        chosen[name] = DIAGNOSTICS[name] | settings
    if "geweke" in chosen and sum(chosen["geweke"].values()) > 1:
        raise ModelError("Geweke's frac1 and frac2 must not overlap: their sum is at most 1.")
    return chosen


def _initial(value: Any) -> tuple[dict[str, float], ...]:
    chains = value.to_dict("records") if isinstance(value, pd.DataFrame) else value
    chains = [chains] if isinstance(chains, Mapping | pd.Series) else chains
    try:
        starts = tuple({str(name): float(number) for name, number in chain.items()} for chain in chains)
    except AttributeError, TypeError, ValueError:
        raise ModelError(
            "initial takes {parameter: number}, a list with one such dict per chain, or a frame."
        ) from None
    return tuple({name: number for name, number in start.items() if not np.isnan(number)} for start in starts)
