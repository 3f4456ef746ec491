"""A value keeps its identity from the data to the fit, to new rows, and to a saved file."""

import datetime
import decimal
lazy import statistics  # noqa: F401 (A formula reads it.)

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.interpolate import BSpline
from test_design import DATA, N, design

import bayesreg
from bayesreg import ModelError, fit
from bayesreg.design import Encoding
from bayesreg.design.columns import as_levels
from bayesreg.design.expressions import syntax_tree
from bayesreg.results.exports import archive

IDS = [None, *(10**16 + i % 6 for i in range(N - 1))]
DAYS = pd.date_range("2024-01-01", periods=3)
STAGE = pd.Categorical(np.resize(["low", "high", "top"], N), ["low", "mid", "high", "top", "SPARE"], ordered=True)


def grouped(levels, right="(1 | v)"):
    return design(f"y ~ {right}", DATA.assign(v=pd.Index(levels).repeat(N // len(levels))))


@pytest.mark.parametrize(
    "data",
    [
        {"id": IDS, "y": DATA.y.to_numpy()},
        DATA.assign(id=pd.array(IDS, "Int64")),
        DATA.assign(id=pd.array(IDS, "uint64[pyarrow]")),
        DATA.assign(id=np.array([i and i + 10**20 for i in IDS], object)),
        DATA.assign(id=[i and decimal.Decimal(i) for i in IDS]),
        pl.DataFrame({"id": IDS, "y": DATA.y.to_numpy()}),
        pa.table({"id": IDS, "y": DATA.y.to_numpy()}),
    ],
)
def test_long_ids_stay_apart(data):
    fitted = design("y ~ (1 | id)", data)
    assert len(fitted.groups[0].levels) == len(as_levels(fitted.spec.data["id"]).categories) == 6
    rows = fitted.rows(data)
    assert rows.missing.tolist() == [True] + [False] * (N - 1)
    np.testing.assert_array_equal(rows.groups[0].codes[1:], fitted.groups[0].codes)


def test_ids_that_have_lost_digits_are_refused():
    with pytest.raises(ModelError, match=r"above 2\^53 as floats"):
        design("y ~ (1 | id)", DATA.assign(id=np.array(IDS, float)))
    with pytest.raises(ModelError, match="too long to keep"):
        grouped([10**16, 10**16 + 1]).rows({"v": [1e16]})


def test_byte_strings_stay_apart():
    assert len(grouped([b"\xec\xf3", b"\xe6\xe5", b"ok"], "v").names) == 3


@pytest.mark.parametrize("right", ["(1 | v)", "(1 | g:v)", "strata(v)", "C(v)"])
@pytest.mark.parametrize(
    "levels, given",
    [
        (DAYS, datetime.date(2024, 1, 3)),
        (DAYS, "2024-01-03"),
        (DAYS.tz_localize("Asia/Tokyo"), "2024-01-03"),
        (DAYS.date, DAYS[2]),
        (DAYS.strftime("%Y-%m-%d"), DAYS[2]),
        (DAYS.to_period(), "2024-01-03"),
        (DAYS - DAYS[0], "2 days"),
        (["001", "002", "003"], 3),
        (["1", "2", "3"], 3.0),
        ([1, 2, 3], "003"),
        ([0.5, 1.5, 2.5], "2.50"),
        ([False, True], "TRUE"),
        (["a", "b", "c"], b"c"),
    ],
)
def test_a_fitted_level_in_another_type_is_that_level(right, levels, given):
    fitted = grouped(levels, right)
    rows = fitted.rows({"v": [given], "g": ["c"]})
    np.testing.assert_array_equal(rows.matrix[0], fitted.matrix[-1])
    for new, own in zip([*rows.groups, rows.strata], [*fitted.groups, fitted.strata]):
        assert own is None or new.codes[0] == own.codes[-1]


@pytest.mark.parametrize(
    "levels, given",
    [
        (["Site A", "Site B"], "site b"),
        (["Site A", "Site B"], "Site B "),
        (["001", "002"], "2"),
        (["02", "002"], 2),
        ([0.1, 0.3], 0.1 + 0.2),
        (DAYS, "2/1/2024"),
        (DAYS, 20240102),
    ],
)
def test_what_only_resembles_a_group_is_refused(levels, given):
    with pytest.raises(ModelError, match=r"but it saw|holds dates"):
        grouped(levels).rows({"v": [given]})


@pytest.mark.parametrize("levels, given", [(["a", "b"], "c"), ([1, 2], 3), ([1, 2], "new"), (DAYS, "2024-02-01")])
def test_a_new_group_is_new(levels, given):
    assert grouped(levels).rows({"v": [given]}).groups[0].is_new.tolist() == [True]


def test_expressions_see_the_types_of_the_fit():
    data = DATA.assign(stage=STAGE, day=np.resize(DAYS, N))
    fitted = design("y ~ 0 + I(stage >= 'mid') + I(stage.cat.codes) + I(~flag) + I(day.dt.day) + I(g == 'b')", data)
    new = {"stage": ["top", "low"], "flag": [1, 0], "day": ["2024-03-09", "2024-03-10"], "g": ["b", "other"]}
    assert fitted.rows(new).matrix.tolist() == [[1, 3, 0, 9, 1], [0, 0, 1, 10, 0]]
    for wrong in ({"stage": ["top", "max"]}, {"flag": [2, 0]}, {"day": [1, 2]}, {"g": ["B", "a"]}):
        with pytest.raises(ModelError, match=f"^{next(iter(wrong))} "):
            fitted.rows(new | wrong)


@pytest.mark.parametrize(
    "one, two", [("CD4+", "CD4-"), ("yield", "None"), ("a b", "a b c"), ("\u00b5g", "\u03bcg"), ("scale", "it's")]
)
def test_odd_names_inside_functions(one, two):
    right = "scale({0}) + scale({1}) + log({0}):bs({1}, df=3) + offset(center({1}))"
    data = DATA.assign(z=DATA.x**2 + DATA.z)
    odd, plain = data.rename(columns={"x": one, "z": two}), design("y ~ " + right.format("x", "z"), data)
    rows = design("y ~ " + right.format(f"`{one}`", f"`{two}`"), odd).rows(odd[:3])
    np.testing.assert_allclose(np.c_[rows.matrix, rows.offset], np.c_[plain.matrix, plain.offset][:3])


@pytest.mark.parametrize(
    "right",
    ["I(x >= np.quantile(x, 0.1))", "np.maximum(x, x.min())", "I(x - x[0])", "I(x.cumsum())", "capped(x)",
     "I(x.groupby(g).transform('mean'))", "strata(x > x.median())", "(I(x / x.std()) | g)"],
)  # fmt: skip
def test_terms_that_read_other_rows(right):
    def capped(x):
        return x.clip(upper=x.quantile(0.99))

    spec = bayesreg.design.gather(f"y ~ {right}", DATA, {"np": np, "capped": capped})
    with pytest.raises(ModelError, match="depends on the other rows"):
        bayesreg.design.Design(spec, bayesreg.errors.Notes()).rows(DATA)


def test_transforms_count_frequencies():
    right = "scale(x) + center(z) + standardize(z) + poly(x, 3) + bs(x, df=6) + cr(x, df=4, constraints='center')"
    counted = design(f"scale(y) ~ {right}", DATA.assign(f=DATA.z**2), freq="f")
    repeats = np.repeat(np.arange(N), DATA.z**2)
    np.testing.assert_allclose(counted.matrix[repeats], design(f"y ~ {right}", DATA.iloc[repeats]).matrix, atol=1e-12)
    assert np.average(counted.response["y"], weights=counted.freq) == pytest.approx(0, abs=1e-12)
    with pytest.raises(ModelError, match="whatever its z"):
        design("y ~ I(x > x.median())", freq="z")


def test_a_b_spline_continues_its_end_polynomials():
    knots = np.r_[[DATA.x.min()] * 4, DATA.x.median(), [DATA.x.max()] * 4]
    expected = BSpline(knots, np.eye(5), 3)([0.0, 2.0, 4.0])[:, 1:]
    np.testing.assert_allclose(design("y ~ bs(x, df=4)").rows({"x": [0, 2, 4]}).matrix[:, 1:], expected)


@pytest.mark.parametrize("right", ["cr(x, df=4)", "cc(x, df=4)", "0 + cr(x, df=4)", "g*cr(x, df=4)", "g:cs(x, df=3)"])
def test_cubic_splines_alias_nothing_and_lose_nothing(right):
    own, whole = design(f"y ~ {right}").matrix, formulaic.model_matrix(right, DATA).to_numpy(float)
    assert own.shape[1] == np.linalg.matrix_rank(own) == np.linalg.matrix_rank(np.c_[own, whole])


def test_new_rows_need_only_what_is_used_and_may_lack_values():
    fitted = design("y ~ np.log(x) + g + (flag | h)", weight="z")
    rows = fitted.rows({"x": [np.e, None, 1], "g": ["b", "a", ""]}, groups=False)
    assert rows.missing.tolist() == [False, True, True] and rows.matrix[0].tolist() == [1, 1, 1, 0] and not rows.groups
    assert fitted.rows({"x": [None], "g": ["a"], "flag": [True], "h": ["p"]}).missing.all()


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_blanks_that_are_values(dtype):
    data = DATA.assign(fl=np.resize(["Y", "", " "], N), why=np.resize(["AE", "", "Death"], N))
    data = data.astype({"fl": dtype, "why": dtype})
    fitted = design("I(fl == 'Y') ~ fl + I(why != '')", data)
    assert fitted.size == N and fitted.names[1] == "fl[T.Y]" and fitted.response["y"].sum() == N / 3
    assert fitted.rows({"fl": [""], "why": [""]}).matrix.tolist() == [[1, 0, 0]]
    assert len(as_levels(data["fl"]).categories) == 2
    assert design("y ~ why", data).dropped == {"Missing why": N / 3}


@pytest.mark.parametrize(
    "right, values",
    [("v", ["Y", None]), ("v", ["Died", ""]), ("I(v == 'AE')", ["AE", "", "Death"]), ("I(v.fillna(0))", [1, None, 2])],
)
def test_blanks_that_may_be_values_are_refused(right, values):
    with pytest.raises(ModelError, match=r"blank|dropped before"):
        design(f"y ~ {right}", DATA.assign(v=values * (N // len(values))))


@pytest.mark.parametrize(
    "levels", [["0", "1", "2", "3+"], ["<25", "25-35", ">35"], ["0", "1", "2", ">=3"], ["<25", ">=25", "Unknown"]]
)
def test_bands_are_levels(levels):
    assert len(grouped(levels, "v").names) == len(levels)


def test_a_high_power_of_few_terms():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 9)), columns=[*"abcdefgh", "y"])
    assert [len(design(f"y ~ .**{k}", data).names) for k in (6, 60)] == [247, 256]


def test_deep_brackets_in_an_expression():
    with pytest.raises(ModelError, match="nested more than"):
        syntax_tree("(" * 500 + "a" + ")" * 500)


def test_a_lazy_import_of_the_caller():
    assert len(fit("y ~ I(x * statistics.fmean([1, 3]))", DATA).tables["ParameterEstimates"]) == 3


def test_the_record_codes_rows_with_no_fitted_row(tmp_path):
    formula = (
        "y ~ poly(x, 2)*C(g, contr.sum) + I(stage > 'mid') + offset(scale(z)) + strata(flag) + (bs(x, df=3) | g:h)"
    )
    data = DATA.assign(stage=STAGE)
    fitted = design(formula, data)
    archive.write(tmp_path / "record", fitted.encoding.to_plain())
    stored = archive.Archive(tmp_path / "record")
    plain = {name: stored[name] for name in fitted.encoding.to_plain()}
    rows, own = Encoding.from_plain(fitted.spec.formula, {}, plain).rows(data[5:9]), fitted.take(np.arange(5, 9))
    np.testing.assert_allclose(np.c_[rows.matrix, rows.offset], np.c_[own.matrix, own.offset])
    np.testing.assert_allclose(rows.groups[0].matrix, own.groups[0].matrix)
    assert (rows.groups[0].codes == own.groups[0].codes).all() and (rows.strata.codes == own.strata.codes).all()


def test_a_saved_fit_holds_only_what_the_model_used(tmp_path):
    data = DATA.assign(fl=np.resize(["Y", "", "", "", "Y"], N), id=pd.array(IDS, "Int64"))
    data = data.assign(g=DATA.h, stage=STAGE[np.random.default_rng(0).permutation(N)])
    data.loc[0, ["g", "x"]] = "DROPPED", 1234.5678
    result = fit("y ~ x + g + fl + C(id) + I(stage >= 'mid')", data.rename("Patient {}".format), bayes=dict(seed=1))
    result.save(path := tmp_path / "fit.bayesreg")
    for secret in (b"Patient", b"DROPPED", b"SPARE", np.float64(1234.5678).tobytes()):
        assert secret not in path.read_bytes()
    again = bayesreg.load(path)
    pd.testing.assert_frame_equal(again.predict(), result.predict().set_axis(range(1, N)))
    pd.testing.assert_frame_equal(again.predict(data[1:5]), result.predict(data[1:5]))
    pd.testing.assert_frame_equal(again.extend(10).tables["NObs"], result.tables["NObs"])
