"""The prior for the correlations among a group's effects."""

from dataclasses import dataclass

from bayesreg.errors import ModelError
from bayesreg.priors.distributions import Beta, Prior


@dataclass(frozen=True, repr=False, eq=False)
class LKJ(Prior):
    """Density proportional to a correlation matrix's determinant to the power eta - 1. With eta = 1 it is uniform."""

    eta: float = 1.0

    def __post_init__(self) -> None:
        if not self._numbers("eta", self.eta) > 0 or self.on is not None:
            raise ModelError(f"LKJ takes one positive number, eta, and no on=, not {self!r}.")

    def partial(self, size: int, given: int) -> Beta:
        """In a matrix of this size, the prior of a partial correlation given the first so many variables.

        These are independent (Lewandowski, Kurowicka and Joe, 2009).
        """
        shape = self.eta + (size - 2 - given) / 2
        return Beta(shape, shape, lower=-1.0, upper=1.0)
