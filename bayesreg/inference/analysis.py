"""One analysis from request to draws. `Result` presents it, and everything after the fit starts from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design, Spec
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.families import Family
from bayesreg.model.base import Model
from bayesreg.model.regression import Regression
from bayesreg.options import Options
from bayesreg.posterior.draws import BOOKKEEPING
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.parallel import one_blas_thread
from bayesreg.samplers import rule
from bayesreg.samplers.chains import Draws, Run


@dataclass(frozen=True)
class Request:
    """All that is needed to build a regression model again."""

    spec: Spec
    family: Family
    link: str | None = None

    def model(self, notes: Notes) -> Regression:
        with one_blas_thread():
            return self.model_of(Design(self.spec, notes), notes)

    def model_of(self, design: Design, notes: Notes) -> Regression:
        with one_blas_thread():
            model = self.family.model(design, self.link, notes)
        others = [parameter.name for parameter in model.parameters[len(model.coefficients) :]]
        taken = {*BOOKKEEPING, *others, *(["Scale"] if others else [])}
        if clash := [name for name in model.coefficients if name in taken or model.coefficients.count(name) > 1]:
            raise ModelError(f"The results need the name {listing(set(clash))} for themselves. Rename that column.")
        return model

    def settled(self, model: Model) -> Request:
        """Clones, refits and saved copies keep whatever the family chose from these data."""
        return replace(self, family=self.family.settled(model)) if isinstance(model, Regression) else self


@dataclass(frozen=True)
class Posterior:
    """A model, its prior, and draws from their posterior."""

    model: Model
    options: Options
    prior: JointPrior
    run: Run

    @classmethod
    def sample(cls, model: Model, options: Options, prior: JointPrior | None = None) -> Posterior:
        """Under the prior that the options give, unless another has been worked out."""
        with one_blas_thread():
            prior = prior or model.prior(options)
            run = rule.sample(model, prior, options)
            model.review(prior, run.x)
        return cls(model, options, prior, run)

    @property
    def seed(self) -> int:
        """The seed of this fit's streams. It comes from the user's seed, the model, its data and its prior."""
        return self.run.seed

    def extended(self, n: int) -> Posterior:
        return replace(self, run=rule.extend(self.run, self.model, self.prior, self.options, n))

    @property
    def index(self) -> pd.MultiIndex:
        """(Chain, Iteration) for each row of `run.x`."""
        chains = np.arange(1, self.options.nchain + 1)
        return pd.MultiIndex.from_product([chains, self.run.draws.iteration], names=["Chain", "Iteration"])

    def frame(self, draws: Draws) -> pd.DataFrame:
        """The printed parameters, between the bookkeeping columns."""
        count, n, width = draws.x.shape
        columns: dict[str, Any] = {
            "Iteration": np.tile(draws.iteration, count),
            "Chain": np.repeat(np.arange(1, count + 1), n),
        }
        columns |= self.model.publish(draws.x.reshape(count * n, width))
        return pd.DataFrame(columns | {"LogLike": draws.loglike.ravel(), "LogPost": draws.logpost.ravel()}, copy=False)
