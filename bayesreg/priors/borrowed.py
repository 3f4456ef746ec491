"""A prior made from an earlier fit, which remembers what its parameters meant there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .distributions import Mixture
from .normal import Normal


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Borrowed(Normal):
    """A normal approximation to an earlier posterior, with its covariance divided by `discount`.

    `meaning` has the settings that the parameters depended on, such as reference levels. A later fit must share them.
    """

    discount: float = 1.0
    meaning: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        pairs = (f"{name}: {mean:.4g} (SD {self.cov.loc[name, name] ** 0.5:.4g})" for name, mean in self.mean.items())
        return f"Borrowed({', '.join(pairs)}; discount={self.discount:g})"


def borrowed_parts(given: Any) -> Iterator[Borrowed]:
    """Those in the value of a prior option."""
    if isinstance(given, Borrowed):
        yield given
    elif isinstance(given, Mapping | Mixture):
        for part in given.priors if isinstance(given, Mixture) else given.values():
            yield from borrowed_parts(part)
