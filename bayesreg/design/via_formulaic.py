"""Splines, contrasts and terms without their margins, coded by formulaic, with the checks that it does not make."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec
from formulaic.errors import FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.materializers.types import EvaluatedFactor
from formulaic.parser.types import Factor

from ..arrays import Floats
from ..errors import ModelError, listing
from .columns import as_numbers
from .expressions import FUNCTIONS, per_row, refuse_added_booleans, syntax_tree
from .factors import Factors, Learning, check_width
from .formula import terms


class Encoder:
    """Its first matrix fixes the columns, and what the transforms learn."""

    def __init__(self, factors: Factors, scope: Mapping[str, Any]) -> None:
        self.factors, self.scope = factors, scope
        self.spec: Any = None
        self.terms: dict[str, list[str]] = {}

    def matrix(
        self, values: Mapping[str, Any], columns: Mapping[str, Any], labels: pd.Index, learning: Learning | None
    ) -> Floats:
        """`values` holds the factors that are already evaluated and checked."""
        frame = pd.DataFrame(columns, index=range(len(labels)), copy=False)
        materializer = _Materializer(frame, context={**FUNCTIONS, **self.scope})
        materializer.setting = (self.factors, values, columns, labels, learning)
        try:
            with np.errstate(all="ignore"):
                coded = materializer.get_model_matrix(
                    self.spec or ModelSpec(terms(self.factors.text), output="numpy", na_action="ignore")
                )
        except ModelError:
            raise
        except (FormulaicError, ValueError, TypeError, LookupError) as error:
            raise ModelError(f"Cannot evaluate the formula: {error}") from error
        if self.spec is None:
            self._remember(coded.model_spec)
        matrix = np.asarray(coded, dtype=np.float64)
        for j in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
            as_numbers(matrix[:, j], self.spec.column_names[j], labels)
        return matrix

    def _remember(self, spec: Any) -> None:
        self.spec = spec
        self.terms = {"Intercept" if row.term == "1" else str(row.term): list(row.columns) for row in spec.structure}
        for factor, seen in self.factors.levels.items():
            _, state = spec.encoder_state.get(factor, (None, {}))
            coded = list(state.get("categories", seen))
            if left_out := [level for level in seen if level not in coded]:
                raise ModelError(f"{factor} leaves out the levels {listing(left_out)}, which are in the data.")
            self.factors.levels[factor] = coded


def _basis_width(factor: str) -> int:
    """The columns that a spline or polynomial asks for, read before it is evaluated. 1 for any other factor."""
    call = syntax_tree(factor)[0].body
    if not isinstance(call, ast.Call) or getattr(call.func, "id", "") not in ("poly", "bs", "cr", "cs", "cc", "hashed"):
        return 1
    sizes = [*call.args[1:2], *(k.value for k in call.keywords if k.arg in ("df", "degree", "levels"))]
    return max([1, *(size.value for size in sizes if isinstance(size, ast.Constant) and isinstance(size.value, int))])


class _Materializer(PandasMaterializer):
    """Checks each factor's values, and puts them in clean form, before formulaic encodes them."""

    REGISTER_NAME = "bayesreg"
    REGISTER_INPUTS = ()
    INTERFACE_EXPLICIT_OVERRIDES = False
    setting: tuple[Factors, Mapping[str, Any], Mapping[str, Any], pd.Index, Learning | None]

    def _evaluate_factor(self, factor: Any, spec: Any, drop_rows: set[int]) -> Any:
        if factor.expr in self.factor_cache or factor.eval_method.value == "literal":
            return super()._evaluate_factor(factor, spec, drop_rows)
        factors, ready, columns, labels, learning = self.setting
        if factor.expr in ready:
            values = ready[factor.expr]
            evaluated = EvaluatedFactor(factor, FactorValues(values, kind=Factor.Kind.NUMERICAL), set())
        else:
            refuse_added_booleans(factor.expr, columns)
            check_width({factor.expr: _basis_width(factor.expr)}, len(labels))
            unchecked = spec.update(encoder_state={})  # A change of kind gets a better message from `checked`.
            evaluated = super()._evaluate_factor(factor, unchecked, drop_rows)
            values = evaluated.values.__wrapped__
            if isinstance(values, Mapping) or np.ndim(values) == 2:
                return evaluated
            forced = evaluated.metadata.kind.value == "categorical"
            values = factors.checked(factor.expr, per_row(values, factor.expr, len(labels)), labels, learning, forced)
        metadata = evaluated.metadata
        if isinstance(values, pd.Categorical) and not metadata.encoder:
            metadata = metadata.replace(kind=Factor.Kind.CATEGORICAL, spans_intercept=True)
        self.factor_cache[factor.expr] = evaluated.replace(values=FactorValues(pd.Series(values), metadata=metadata))
        return self.factor_cache[factor.expr]
