"""The priors that the user stated: `prior={name: prior}`, and SAS's options, which fill the same map."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bayesreg.errors import ModelError, listing, unknown
from bayesreg.model.likelihood import PriorReaders
from bayesreg.options import PRIOR_OPTIONS, Options
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import Assignment


def read(
    options: Options,
    names: Sequence[str],
    coefficient_names: Sequence[str],
    choose: Callable[[object], CoefficientPriors],
    readers: PriorReaders,
) -> tuple[CoefficientPriors, list[Assignment]]:
    """The coefficients' priors, and the other parameters'.

    `names` are all the parameters'. `coefficient_names` are those that `choose` takes as keys, terms among them.
    """
    takes = ["coeffprior", *(option for option in PRIOR_OPTIONS if option in readers)]
    if unused := [option for option in options.priors if option not in (*takes, "prior")]:
        raise ModelError(f"This model has no parameter for {listing(unused)}. It takes {listing(takes)}.")
    chosen = choose(options.coeffprior)
    found = {"coeffprior": chosen.assignments}
    for option in takes[1:]:
        if (given := getattr(options, option)) is not None:
            found[option] = list(readers[option](given))
    for name, given in (options.prior or {}).items():
        if name in coefficient_names and name in readers:
            raise ModelError(f"{name} is both a term and a group. In prior=, name its coefficients, or sd({name}).")
        if name in coefficient_names and chosen.jeffreys:
            raise ModelError(f"{name} has two priors: Jeffreys' in coeffprior, which is for all, and one in prior=.")
        if name in coefficient_names:
            found[f"prior[{name!r}]"] = choose({name: given}).assignments
        elif name in readers and name not in PRIOR_OPTIONS:
            found[f"prior[{name!r}]"] = list(readers[name](given))
        else:
            known = [*coefficient_names, *(name for name in readers if name not in PRIOR_OPTIONS)]
            raise unknown("parameter, term or group in prior=:", name, dict.fromkeys(known))
    _refuse_two_priors(found, names)
    assignments = sorted((a for given in found.values() for a in given), key=lambda a: a.indices[0])
    count = len(chosen.unstated)
    own = [a for a in assignments if a.indices[0] < count]
    return replace(chosen, assignments=own), assignments[len(own) :]


def _refuse_two_priors(found: Mapping[str, list[Assignment]], names: Sequence[str]) -> None:
    sources: dict[int, str] = {}
    for source, assignments in found.items():
        for j in (j for assignment in assignments for j in assignment.indices):
            if sources.setdefault(j, source) != source:
                raise ModelError(f"{names[j]} has two priors, from {sources[j]} and {source}. Give it only one.")
