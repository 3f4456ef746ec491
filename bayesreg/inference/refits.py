"""Sampling a fitted model again under other options, leaving the first fit as it was."""

import copy
from collections.abc import Mapping
from typing import Any

from bayesreg.errors import Notes
from bayesreg.inference.analysis import Posterior
from bayesreg.model.base import Model
from bayesreg.options import Options


def refit_options(options: Options, changes: Mapping[str, Any]) -> Options:
    """The first fit's starting values are dropped, as another prior may not allow them."""
    return options.updated(initial=None, initialmle=None, keep_burnin=None, nchain=options.nchain).updated(**changes)


def refit(posterior: Posterior, changes: Mapping[str, Any]) -> Posterior:
    """The new posterior's model shares the data and the maximum likelihood fit, but has quiet notes of its own."""
    model: Any = copy.copy(posterior.model)
    changes = dict(changes)
    for key in ("prior", "priors") * hasattr(model, "with_priors"):  # As `proportion` and `mcmc` take them.
        if key in changes:
            model = model.with_priors(changes.pop(key))
    model.notes = Notes(quiet=True)
    if hasattr(model, "base"):
        model.base = copy.copy(model.base)
        model.base.notes = model.notes
    options = refit_options(posterior.options, changes)
    model.refuse_mistakes(options)
    hurry(model, options)
    return Posterior.sample(model, options)


def hurry(model: Model, options: Options) -> None:
    """Unless a sampler was asked for, the model is to go straight to the fastest exact one, as a large model does."""
    if not options.sampling:
        model.small_sampler = None
