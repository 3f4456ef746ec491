"""Stated limits. Past them a call is refused before memory is taken."""

from bayesreg.errors import ModelError
lazy from bayesreg.runtime.memory import allowed_bytes

COEFFICIENTS = 2_000
DEFAULT_JEFFREYS = 500
"""The most coefficients for which Jeffreys' prior, a determinant at every step, is taken without being asked for."""
FORMULA_TERMS = 5_000
MIXTURE_COMBINATIONS = 256
CHAINS = 256
REPLICATES = 10_000_000
SQUARE_TABLE = 2_500
"""The most parameters in a table of their covariances or correlations."""
_NEGLIGIBLE_BYTES = 2**24
"""Less than importing the package takes, so the system is not asked about it."""


def require_memory(numbers: float, what: str, remedy: str) -> None:
    """Refuse an array of this many doubles if it and its working copies cannot fit in memory."""
    if 8 * numbers > _NEGLIGIBLE_BYTES and 8 * numbers > (most := allowed_bytes() / 4):
        raise ModelError(
            f"{what} would take {8 * numbers / 1e9:,.2f} GB, over the limit of a quarter of the memory that this "
            f"process may use ({most / 1e9:,.2f} GB). {remedy}"
        )
