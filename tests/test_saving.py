"""A saved result comes back the same, and a forged one runs no code."""

import datetime
import decimal
import io
import json
import math
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import log as ln

import bayesreg
from bayesreg import ModelError, ModelWarning, families, fit, priors
from bayesreg.results.exports import archive

DATA = (
    bayesreg.datasets.load("birthwt").rename(columns={"lwt": "mother's weight"}).assign(lwt=lambda d: d.age + d.ftv**2)
)
QUICK = dict(seed=1, nmc=1000)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.bayesreg"


@pytest.fixture(scope="module")
def plain():
    return fit("bwt ~ age", DATA, bayes=QUICK)


def assert_same(again, result, kind="mean"):
    assert str(again) == str(result)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(again.tables[name], table, check_exact=True)
    pd.testing.assert_frame_equal(again.outpost, result.outpost, check_exact=True)
    pd.testing.assert_frame_equal(again.predict(DATA[:4], kind), result.predict(DATA[:4], kind), check_exact=True)


def forge(path, **changes):
    """Write the file again with other entries in its model."""
    content = archive.Archive(path)
    archive.write(path, {"report": content["report"], "has_model": True, "model": content["model"] | changes})


@pytest.mark.parametrize(
    "formula",
    [
        "np.log(bwt) ~ race * smoke + bs(age, df=4) + offset(np.sqrt(ftv) / 10**2)",
        "bwt ~ C(race, contr.treatment(base='white')) + poly(age, 2) + I(age > cut) + ln(lwt)",
        "bwt ~ scale(`mother's weight`) + I(race.isin(['black', 'other'])) + {age.clip(20, 30)**2}",
        "bwt ~ . - low",
    ],
)
def test_round_trip(formula, path):
    cut = 25  # noqa: F841 (The formula reads it, and ln.)
    result = fit(formula, DATA, ref="last", bayes=QUICK).derive(twice="2 * Intercept")
    result.save(path)
    assert_same(bayesreg.load(path), result)


def test_priors_burnin_and_longer_chains(path):
    robust = priors.Mixture([priors.Normal(1, sd=0.3), priors.Cauchy(scale=2)], weights=[0.7, 0.3])
    block = dict(seed=1, nmc=2000, nchain=2, keep_burnin=True, coeffprior={"smoke": robust}, diagnostics="all")
    result = fit("low ~ smoke", DATA, family="binomial", link="probit", bayes=block)
    result.save(path)
    again = bayesreg.load(path)
    assert_same(again, result)
    pd.testing.assert_frame_equal(again.burnin, result.burnin)
    longer = again.extend(1000)
    assert len(longer.outpost) == 6000 and longer.tables["CoeffPrior"].equals(result.tables["CoeffPrior"])
    again.save(path.with_name("copy"))
    assert path.with_name("copy").read_bytes() == path.read_bytes()


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
@pytest.mark.parametrize(
    "formula, family",
    [
        ("low ~ smoke + (1 | race)", "binomial"),
        ("ftv ~ smoke", "zip"),
        ("Surv(bwt, 1 - ui) ~ smoke", families.Cox(ties="efron")),
        ("Surv(bwt, 1 - ui) ~ smoke", families.Piecewise([2000, 3000])),
    ],
)
def test_other_kinds_of_model(formula, family, path):
    result = fit(formula, DATA, family=family, bayes=dict(seed=1, nbi=200, nmc=300))
    result.save(path)
    assert_same(bayesreg.load(path), result, kind="link")


def test_one_of_several_groups(path):
    result = fit("bwt ~ .", DATA[["bwt", "race", "age"]], by="race", bayes=QUICK)["white"]
    result.save(path)
    assert_same(bayesreg.load(path), result)


def test_in_a_new_process(plain, path):
    plain.save(path)
    code = f"import bayesreg; r = bayesreg.load({str(path)!r}); print(r); print(r.predict({{'age': [30]}}).to_csv())"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed == f"{plain}\n{plain.predict({'age': [30]}).to_csv()}\n"


def test_a_file_of_format_1_still_opens():
    result = bayesreg.load(Path(__file__).with_name("format1") / "centred.bayesreg")
    assert list(result.tables["PostSummaries"].index) == ["Intercept", "g[T.a]", "center(x)", "Dispersion"]
    assert result.tables["PostSummaries"].loc["Intercept", "Mean"] == pytest.approx(result.outpost["Intercept"].mean())
    predicted = result.predict({"g": ["a"], "x": [4.5]}, draws=True).to_numpy().ravel()
    np.testing.assert_allclose(predicted, result.outpost[["Intercept", "g[T.a]", "center(x)"]].sum(axis=1))
    longer = result.extend(100)
    assert all(longer.tables[name].equals(result.tables[name]) for name in ("CoeffPrior", "ParmPrior"))


def test_results_without_draws_or_without_a_formula(plain, path):
    for result in (fit("bwt ~ race", DATA), bayesreg.summarize(plain.outpost, alpha=0.1)):
        result.save(path)
        assert str(bayesreg.load(path)) == str(result)
    assert bayesreg.load(path).derive(b="2 * age").prob("b > 20") == plain.prob("age > 10")


def test_the_users_own_functions_must_be_passed_in(path):
    def log(x):
        return np.log(x + 1)

    result = fit("bwt ~ log(age) + pd.cut(lwt, [0, 25, 99]) + I(age * math.pi)", DATA, bayes=QUICK)
    result.save(path)
    bare = bayesreg.load(path)
    assert str(bare) == str(result) and bare.prob("Intercept > 0") == result.prob("Intercept > 0")
    bare.to_html(path.with_suffix(".html"))
    with pytest.raises(ModelError, match=r"uses log, math\.pi, pd\.cut.*functions="):
        bare.predict(DATA.head())
    own = {"log": log, "pd.cut": pd.cut, "math.pi": math.pi}
    assert_same(bayesreg.load(path, functions=own), result)
    with pytest.raises(ModelError, match="not the one that was fitted"):
        bayesreg.load(path, functions=own | {"log": ln})


def test_saving_warns_of_a_formula_that_cannot_be_loaded(path):
    with pytest.warns(ModelWarning, match="cannot predict"):
        fit("bwt ~ I(age.map(lambda a: a + 1))", DATA, bayes=QUICK).save(path)


@pytest.mark.parametrize(
    "expression",
    [
        "open('{mark}', 'w')",
        "__import__('pathlib').Path('{mark}').touch()",
        "np.save('{mark}', age)",
        "np.lib.npyio.save('{mark}', age)",
        "age.to_csv('{mark}')",
        "I(age).to_csv('{mark}')",
        "age.apply('to_csv', args=['{mark}'])",
        "Q('age').to_csv('{mark}')",
        "(lambda: open('{mark}', 'w'))()",
        "[open('{mark}', 'w') for k in age]",
        "C(age, open('{mark}', 'w'))",
        'I(f\'{{open("{mark}", "w")}}\')',
        "scale(age, _state=age)",
        "scale(age, '\\\\\"]+[')",
        "np.log.__class__()",
        "`np`.save('{mark}', age)",
        "\uff4fpen('{mark}', 'w')",
        "I(9**9**9)",
        "I([0] * 10**10)",
        "poly(age, 1000000)",
    ],
)
@pytest.mark.parametrize("formula", ["bwt ~ age + I({})", "I({}) ~ age", "bwt ~ age + offset({})"])
def test_a_forged_formula_is_never_evaluated(expression, formula, plain, path):
    plain.save(path)
    forge(path, formula=formula.format(expression.format(mark=(path.parent / "mark").as_posix())))
    result = bayesreg.load(path)
    with pytest.raises(ModelError, match=r"For safety|know and trust|Cannot read"):
        result.predict()
    assert list(path.parent.iterdir()) == [path] and str(result) == str(plain)


def test_text_in_a_forged_formula_stays_text(plain, path):
    plain.save(path)
    forge(path, formula=f"""bwt ~ age + offset(scale(age, "+open('{path.parent.as_posix()}/mark', 'w')+'", '+'))""")
    with pytest.raises(ModelError, match="Cannot evaluate"):
        bayesreg.load(path).predict()
    assert list(path.parent.iterdir()) == [path]


def test_forged_names_and_options(plain, path):
    mark = (path.parent / "mark.csv").as_posix()
    column = f"age` + open('{mark}', 'w') + `age"
    for changes in (
        dict(formula=f"bwt ~ exp('{mark}', age)", scope=dict(constants={}, own=[], aliases={"exp": "np.save"})),
        dict(data=DATA[["bwt", "age"]].assign(**{column: 1}), formula="bwt ~ .", dot=[column]),
        dict(options={"seed": 1, "OUT": mark}),
    ):
        plain.save(path)
        forge(path, **changes)
        with pytest.raises(ModelError, match=r"only for NumPy|backtick|it sets OUT"):
            bayesreg.load(path).extend(10)
        assert list(path.parent.iterdir()) == [path]


def test_damaged_and_foreign_files(plain, path):
    plain.save(path)
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}

    def zipped(changes, compression=zipfile.ZIP_STORED):
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", compression) as file:
            for name, content in (members | changes).items():
                file.writestr(name, content)
        return stream.getvalue()

    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    flipped = bytearray(whole)
    flipped[whole.index(plain.outpost["age"].to_numpy()[:4].tobytes())] ^= 1
    for content, message in [
        (whole[:-200], "damaged"),
        (bytes(flipped), "damaged"),
        (b"y,x\n1,2\n", "not a saved result"),
        (zipped({}, zipfile.ZIP_DEFLATED), "more than its own size"),
        (zipped({"arrays/0.npy": pickled.getvalue()}), "not an array of numbers"),
        (zipped({archive.MANIFEST: json.dumps({"format": 3})}), "format 3.*Upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=message):
            bayesreg.load(path)


def test_a_failed_save_leaves_the_old_file(plain, path, monkeypatch):
    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(np, "save", disk_full)
    with pytest.raises(ModelError, match="No space"):
        plain.save(path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_every_kind_of_column(path):
    days = pd.to_datetime(["2024-01-31", None, "2024-07-01"])
    frame = pd.DataFrame(
        {
            "small": np.array([1, 2, 3], np.int8),
            "nullable": pd.array([1, None, 2**60], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "text": pd.array(["a", None, "é"], "string"),
            "arrow": pd.array([1.5, None, 2], "double[pyarrow]"),
            "mixed": [1, "1", None],
            "ordered": pd.Categorical(["b", None, "a"], ["b", "a", "c"], ordered=True),
            "binned": pd.cut([1, 5, 9], [0, 4, 10]),
            "day": days,
            "zoned": days.tz_localize("Europe/Paris"),
            "month": days.to_period("M"),
            "wait": days - days[0],
            "odd": [datetime.date(2024, 1, 1), decimal.Decimal("1.10"), b"x"],
        }
    ).set_index(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["site", None]))
    archive.write(path, {"frame": frame})
    pd.testing.assert_frame_equal(archive.Archive(path)["frame"], frame, check_exact=True)


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=8,
)


@settings(max_examples=50, deadline=None)
@given(PLAIN)
def test_plain_values_come_back(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "plain"
    archive.write(path, {"value": value})
    assert repr(archive.Archive(path)["value"]) == repr(value)
