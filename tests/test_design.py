"""Formulas and messy data give the right model matrix, or an error that names the cause."""

import datetime
import decimal

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesreg import ModelError, ModelWarning, fit
from bayesreg.design import Design, gather
from bayesreg.errors import Notes

RNG = np.random.default_rng(1)
N = 48
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=N),
        "x": RNG.uniform(1, 3, N),
        "z": RNG.integers(1, 4, N),
        "g": np.tile(["a", "b", "c"], 16),
        "h": np.repeat(["p", "q", "r", "s"], 12),
        "flag": RNG.random(N) < 0.5,
    }
)


def design(formula, data=DATA, notes=None, **arguments):
    spec = gather(formula, data, {"np": np, "pd": pd}, **arguments)
    return Design(spec, Notes(quiet=True) if notes is None else notes)


def estimates(formula, data=DATA, **arguments):
    return fit(formula, data, **arguments).tables["ParameterEstimates"]["Estimate"]


def assert_as_formulaic(right):
    own, theirs = design(f"y ~ {right}"), formulaic.model_matrix(right, DATA)
    assert own.names == list(theirs.columns)
    assert [name for names in own.coding.terms.values() for name in names] == own.names
    np.testing.assert_allclose(own.matrix, theirs.to_numpy(float), rtol=1e-12, atol=1e-13)
    new = DATA.iloc[[40, 3, 3, 17]]
    np.testing.assert_allclose(own.rows(new).matrix, own.matrix[[40, 3, 3, 17]], rtol=1e-9, atol=1e-12)


FACTOR = st.sampled_from(["x", "g", "h", "C(z)", "np.log(x)", "flag", "C(x > 2)"])
TERM = st.builds(str.join, st.sampled_from(":*/"), st.lists(FACTOR, min_size=1, max_size=3, unique=True))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(TERM, min_size=1, max_size=3), st.sampled_from(["", "", "0 + "]))
def test_any_formula_is_coded_as_formulaic_codes_it(terms, start):
    assert_as_formulaic(start + " + ".join(terms))


@pytest.mark.parametrize(
    "right",
    [
        "g*h*x", "h*C(z)", "bs(x, df=4)*g", "0 + cr(x, df=3)", "poly(x, 2) + h", "scale(x) + center(z):g", "2:x",
        "C(g, contr.sum) + C(z, contr.poly)", "C(g, contr.treatment(base='b'))", "C(g, levels=['c', 'a', 'b'])",
        "cr(x, df=3, constraints='center')", "0 + cc(x, df=3)", "bs(x, df=5, include_intercept=True):g", "g:h",
        "C(h, contr.helmert):x + C(g, contr.SAS)", "C(g, [[1], [0], [-1]])", "standardize(x) + poly(z, 2, raw=True)",
        "(g + x + h + flag)**3", "scale(x, center=False) + cr(x, knots=[2], constraints='center')",
        "{x + z} + I(x**2)", "I(g == 'a'):x", "Q('x')",
    ],
)  # fmt: skip
def test_transforms_and_contrasts(right):
    assert_as_formulaic(right)


@pytest.mark.parametrize(
    "dtypes",
    [
        {"x": "Float64", "z": "Int8", "g": "string", "flag": "boolean"},
        {"x": "double[pyarrow]", "z": "uint8[pyarrow]", "g": pd.ArrowDtype(pa.string()), "flag": "bool[pyarrow]"},
        {"x": object, "z": object, "g": object, "flag": object},
        {"z": "uint8", "g": pd.CategoricalDtype(["none", "a", "b", "unused", "c"])},
        {"z": pd.SparseDtype(int), "g": pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))},
    ],
)
@pytest.mark.parametrize("missing", [False, True])
def test_dtypes_change_nothing(dtypes, missing):
    formula, data = "y ~ x + I(z * 100 * z) + g + C(flag)", DATA.astype(dtypes)
    if missing:
        data.loc[4, "x"] = data.loc[5, "g"] = None
        data["flag"] = data["flag"].where(data.index != 6)
    expected = design(formula, DATA.drop([4, 5, 6]) if missing else DATA)
    assert design(formula, data).names == expected.names
    np.testing.assert_array_equal(design(formula, data).matrix, expected.matrix)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "b", "unused", "c"])])
def test_polars(dtype):
    frame = pl.from_pandas(DATA.iloc[::-1]).with_columns(pl.col("g").cast(dtype), pl.col("z").cast(pl.Int8))
    pd.testing.assert_series_equal(estimates("y ~ g + z*flag", frame), estimates("y ~ g + z*flag"))


def test_other_kinds_of_number_and_text():
    data = DATA.assign(x=[decimal.Decimal(repr(x)) for x in DATA.x], g=[g.encode() for g in DATA.g])
    pd.testing.assert_series_equal(estimates("y ~ x + g", data), estimates("y ~ x + g"))
    ids = pd.array([2**60 + 1, 2**60 + 2, None] * 16, "Int64")
    assert design("y ~ C(id)", DATA.assign(id=ids)).coding.levels == {"C(id)": [2**60 + 1, 2**60 + 2]}


def test_rows_are_dropped_once_and_counted():
    data = DATA.assign(w=1.0, f=2).set_axis([7] * N)
    for row, column, value in [(0, "y", np.nan), (0, "g", ""), (1, "g", " . "), (2, "w", 0), (3, "w", np.nan)]:
        data.iloc[row, data.columns.get_loc(column)] = value
    result = fit("y ~ g", data, weight="w", freq="f")
    assert result.tables["NObs"]["Value"].to_dict() == {
        "Read": 48, "Used": 44, "Dropped: Missing y": 1, "Dropped: Missing g": 1, "Dropped: Missing w": 1,
        "Dropped: Zero w": 1, "Sum of Frequencies Used": 88,
    }  # fmt: skip
    np.testing.assert_allclose(result.tables["ParameterEstimates"]["Estimate"], estimates("y ~ g", DATA[4:]))


def test_transforms_see_only_the_rows_used():
    data = DATA.assign(y=DATA.y.where(DATA.x < 2.5))
    assert design("y ~ center(x)", data).matrix[:, 1].mean() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("right", ["z", "z:g", "np.log(1 / z)", "scale(x) + z", "offset(z)"])
def test_errors_name_every_bad_row_by_its_label(right):
    data = DATA.assign(z=np.where(np.isin(np.arange(N), [3, 9, 30]), np.inf, DATA.z)).set_axis(np.arange(N) + 100)
    with pytest.raises(ModelError, match=r"rows 103, 109, 130 "):
        design(f"y ~ {right}", data)


@pytest.mark.parametrize(
    "values, message",
    [
        (["1.5", "2", "3e2"], "numbers stored as text"),
        (["1.5", "2", "n.d."], "'n.d.'"),
        (["<0.1", "0.4", "0.7"], "'<0.1'"),
        (["$1,200", "$900", "(3)"], "must hold numbers"),
        (["1,5", "2,5", "3"], "must hold numbers"),
        ([1, 2.5, "3"], "numbers stored as text"),
        (["2020-01-05", "2020-02-11", "2021-03-01 10:00"], "dates stored as text"),
        (["1/5/2020", "12/31/21", "05JAN2020"], "dates stored as text"),
        (["Male", "male ", "Female"], "'Male' and 'male '"),
        (pd.to_datetime(["2020-01-05", "2020-02-11", "2021-03-01"]).tolist(), "dates"),
        (pd.to_timedelta([1, 2, 3], "D").tolist(), "durations"),
        ([datetime.date(2020, 1, day) for day in (1, 2, 3)], "dates"),
        ([1j, 2j, 3j], "no numeric unit"),
        ([[1], [2], [3]], "neither numbers nor text"),
    ],
)
def test_columns_that_are_not_what_they_seem(values, message):
    with pytest.raises(ModelError, match=message):
        design("y ~ v", DATA.assign(v=pd.Series(values * 16)))


@pytest.mark.parametrize("levels", [["<65", ">=65"], ["18-24", "25-34", "65+"], ["5 mg", "10 mg"], ["1st", "2nd"]])
def test_text_that_only_starts_like_a_number_is_a_factor(levels):
    assert design("y ~ v", DATA.assign(v=np.resize(levels, N))).coding.levels == {"v": sorted(levels)}


def test_deliberate_factors_are_accepted():
    data = DATA.assign(v=np.resize(["1", "2"], N), t=np.resize(["a", "A"], N))
    data["d"] = pd.to_datetime(np.resize(["2020-01-01", "2020-01-03"], N))
    assert design("y ~ C(v)", data).names == ["Intercept", "C(v)[T.2]"]
    assert design("y ~ v", data.astype({"v": "category"})).names == ["Intercept", "v[T.2]"]
    assert len(design("y ~ C(d)", data).names) == 2
    assert design("y ~ I((d - d.min()).dt.days)", data).matrix[:2, 1].tolist() == [0, 2]
    with pytest.warns(ModelWarning, match="kept apart"):
        fit("y ~ C(t)", data)


@pytest.mark.parametrize("values, message", [(["a"], "one level"), (range(40), r"\(1 \| v\)")])
def test_doubtful_levels_warn(values, message):
    with pytest.warns(ModelWarning, match=message):
        fit("y ~ x + v", DATA.assign(v=np.resize([f"id{v}" if v in range(40) else v for v in values], N)))


def test_text_that_may_mean_missing_is_a_level_only_if_asked_for():
    data = DATA.assign(v=np.resize(["a", "nan"], N))
    with pytest.raises(ModelError, match="If it means missing"):
        fit("y ~ v", data)
    assert design("y ~ C(v)", data).names == ["Intercept", "C(v)[T.nan]"]


def test_a_callers_function_does_not_replace_the_formulas_own_syntax():
    C = len  # noqa: F841
    assert fit("y ~ C(v)", DATA.assign(v=np.resize([1, 2], N))).model.coefficients == ["Intercept", "C(v)[T.2]"]


def test_many_levels_with_many_observations_do_not_warn():
    notes = Notes(quiet=True)
    design("r/n ~ C(site)", {"r": 3, "n": 50, "site": range(40)}, notes)
    assert not notes


def test_references():
    assert design("y ~ g + C(z)", ref="last").names == ["Intercept", "g[T.a]", "g[T.b]", "C(z)[T.1]", "C(z)[T.2]"]
    assert design("y ~ 0 + g:C(z)", ref={"z": 2}).coding.levels["C(z)"] == [2, 1, 3]
    cut = "C(pd.cut(x, [0, 2, 4]))"
    assert design(f"y ~ {cut}", ref="last").names[1] == f"{cut}[T.(0, 2]]"
    table = fit("y ~ g + C(h, contr.treatment(base='r')) + C(z, contr.sum)", DATA, ref={"g": "b"}).tables["ClassLevels"]
    assert table["Reference"].tolist() == ["b", "r", "(none)"]
    for ref, message in [({"x": 1}, r"C\(x\)"), ({"gg": "a"}, "'g'"), ({"g": "A"}, "'a'"), ({"g": ["a"]}, "one value")]:
        with pytest.raises(ModelError, match=message):
            design("y ~ g + x", ref=ref)


def test_odd_names():
    data = DATA.rename(columns={"x": "dose (mg)", "g": "arm: 1", "z": "Sepal.Length", "h": "C", "y": "y~"})
    odd = design("`y~` ~ `dose (mg)`*`arm: 1` + np.log(`Sepal.Length`) + Sepal.Length + C + C(flag)", data)
    np.testing.assert_array_equal(odd.matrix, design("y ~ x*g + np.log(z) + z + h + C(flag)").matrix)
    with pytest.raises(ModelError, match=r"`Sepal\.Length`"):
        design("flag ~ np.log(Sepal.Length)", data)


def test_dot_stands_for_the_other_columns():
    data = DATA[["y", "x", "z", "g"]]
    assert design("y ~ . - g", data).names == ["Intercept", "x", "z"]
    assert design("y ~ . + offset(np.log(x))", data, weight="z").names == ["Intercept", "g[T.b]", "g[T.c]"]
    assert design("y ~ .^2", data).names == design("y ~ (x + z + g)**2").names
    assert design("y ~ g*(. - g - z)", data).names == design("y ~ g*x").names
    assert design("y ~ .", data.set_axis(["y", 7, 8, 9], axis=1)).names[:3] == ["Intercept", "7", "8"]
    for name in (1, "Intercept"):
        with pytest.raises(ModelError, match="taken for the intercept"):
            design("y ~ .", data.rename(columns={"x": name}))


def test_callers_variables():
    y, x, k = DATA.y.to_numpy(), DATA.x.tolist(), 2.0  # noqa: F841

    def double(values):
        return 2 * values

    slope = estimates("y ~ x")["x"]
    assert fit("y ~ I(k * x)").tables["ParameterEstimates"]["Estimate"].iloc[1] == pytest.approx(slope / 2)
    assert fit("y ~ double(x)", DATA).tables["ParameterEstimates"]["Estimate"].iloc[1] == pytest.approx(slope / 2)
    with pytest.raises(ModelError, match="Unknown column 'x'"):
        fit("y ~ x", DATA[["y"]])


def test_arithmetic_means_what_it_says():
    np.testing.assert_allclose(design("y ~ exp10(z) + scale(exp10(z))").matrix[:, 1], 10.0**DATA.z)
    np.testing.assert_array_equal(design("y ~ I(1*flag + (x > 2))").matrix[:, 1], 1 * DATA.flag + (DATA.x > 2))
    for right in ("I(flag + (x > 2))", "scale(flag + ~flag)"):
        with pytest.raises(ModelError, match="adds Booleans"):
            design(f"y ~ {right}")
    with pytest.raises(ModelError, match="order of the rows"):
        design("y ~ I(x.sort_values())")


@pytest.mark.parametrize(
    "right",
    ["I(x - x.mean())", "I(x / x.max())", "C(pd.qcut(x, 2))", "bs(x, df=4) + I(z.rank())", "offset(x / x.sum())"],
)
def test_terms_that_depend_on_other_rows_are_not_applied_to_new_ones(right):
    fitted = design(f"y ~ {right}")
    assert len(fitted.rows().matrix) == N
    with pytest.raises(ModelError, match="depends on the other rows"):
        fitted.rows(DATA[:5])


@pytest.mark.parametrize("right", ["x + g", "x:g + scale(x)"])
@pytest.mark.parametrize(
    "new, message",
    [
        ({"x": [1, 2], "g": ["a", "d"]}, "'d' in row 1, which the fit did not see"),
        ({"x": ["1", "2"], "g": ["a", "b"]}, "stored as text"),
        ({"x": [1, 2]}, "Unknown column 'g'"),
    ],
)
def test_bad_new_rows(right, new, message):
    with pytest.raises(ModelError, match=message):
        design(f"y ~ {right}").rows(new)


@pytest.mark.parametrize(
    "formula, message",
    [
        ("y", "response ~ terms"),
        ("y ~ x +", "missing after"),
        ("y ~ (x", "brackets"),
        ("y ~ x**2", r"I\(x\*\*2\)"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ f(x)", "not defined"),
        ("y ~ x:offset(z)", "term of its own"),
        ("cbind(y, z) ~ x", "events/trials"),
        ("y ~ C(g, levels=['a', 'b'])", "leaves out the levels c"),
        ("y ~ C(g, contr.treatment(base='k'))", "Cannot evaluate"),
        ("y ~ bs(g, df=4)", "Cannot evaluate"),
        ("y ~ " + "*".join(f"I(x + {k})" for k in range(30)), "more than 5,000 terms"),
        ("y ~ (" + " + ".join(f"I(x + {k})" for k in range(30)) + ")**60", "more than 5,000 terms"),
        ("y ~ " + "(" * 3000 + "x" + ")" * 3000, "nested more than"),
        ("y ~ I(" + "-" * 5000 + "x)", "Cannot read|too many operations"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ModelError, match=message):
        design(formula)


@pytest.mark.parametrize("right", ["id", "C(k)", "C(k, contr.sum)", "C(k % 50):C(k // 50)"])
def test_too_many_coefficients(right):
    data = pd.DataFrame({"y": 0.0, "k": np.arange(5000)}).assign(id=lambda d: "p" + d.k.astype(str))
    with pytest.raises(ModelError, match=r"limit is 2,000.*\(1 \| (id|k)\)"):
        design(f"y ~ {right}", data)


@pytest.mark.parametrize("right", ["poly(x, 10000000000)", "bs(x, df=10000000000)"])
def test_a_huge_basis_is_refused_before_it_is_built(right):
    with pytest.raises(ModelError, match="limit is 2,000"):
        design(f"y ~ {right}")
