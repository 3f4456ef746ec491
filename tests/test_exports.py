"""Reports, CODA files and ArviZ."""

import base64
import re
from html.parser import HTMLParser

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import bayesreg
from bayesreg import ModelError, fit
from bayesreg.results.exports.provenance import data_hash

LEVELS = ["<script>x</script>", '=1+1 "a"', "$5 & $6/day"]
DATA = pd.DataFrame({"y": np.random.default_rng(1).normal(size=30), "g": LEVELS * 10, "n": [1, 2] * 15})


@pytest.fixture(scope="module")
def result():
    return fit("y ~ g", DATA, freq="n", bayes=dict(seed=77, nmc=1000, nchain=2))


def test_html_is_one_inert_page(result, tmp_path):
    figure = result.plot("intervals")
    extra = {"<i>Mine</i>": DATA.head(3), "Figure": figure, "Chance": result.prob("Intercept > 0"), "Text": "<b>"}
    result.to_html(tmp_path / "report.html", extra, title="<u>Study</u>")
    page, tags = (tmp_path / "report.html").read_text(encoding="utf-8"), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {tag for tag, _ in tags} & {"script", "i", "u", "b", "link"}
    images = [attributes["src"].removeprefix("data:image/png;base64,") for tag, attributes in tags if tag == "img"]
    assert len(images) == 2 and all(base64.b64decode(image).startswith(b"\x89PNG") for image in images)
    for text in ("&lt;i&gt;Mine", "&lt;script&gt;x", result.verdict, data_hash(DATA), ">77<", "Monte Carlo error"):
        assert text in page


def test_the_hash_follows_the_values_and_not_their_types():
    assert data_hash(DATA) == data_hash(DATA[["n", "g", "y"]].astype({"n": float, "g": "category"}))
    changed = DATA.assign(y=np.append(DATA["y"][:-1], np.nextafter(DATA["y"].iloc[-1], 9)))
    assert len({data_hash(data) for data in (DATA, changed, DATA.assign(g=DATA["g"].str.upper()))}) == 3


def test_excel_has_unrounded_numbers_and_no_formula(result, tmp_path):
    mine = pd.DataFrame({"=A1": ["=1+1", "#N/A", "bell\a", "@SUM(1)"], "x": [np.inf, np.nan, 1.5, 2]})
    result.to_excel(tmp_path / "report.xlsx", {"a/b": mine, "A?B": mine, "=cmd": "=cmd"})
    book = openpyxl.load_workbook(tmp_path / "report.xlsx")
    assert not {cell.data_type for sheet in book for row in sheet for cell in row} & {"f", "e"}
    assert [cell.value for cell in book["a_b"]["B"][1:]] == ["=A1", "=1+1", "#N/A", "bell\\x07", "@SUM(1)"]
    assert "A_B 2" in book and book["About"]["B3"].value == result.verdict
    table = pd.read_excel(tmp_path / "report.xlsx", "PostIntervals", header=1, index_col=0, engine="openpyxl")
    pd.testing.assert_frame_equal(table, result.tables["PostIntervals"], rtol=1e-14, check_index_type=False)


def test_refusals_write_nothing(result, tmp_path):
    with pytest.raises(ModelError, match="not a table"):
        result.to_html(tmp_path / "report.html", {"odd": object()})
    with pytest.raises(ModelError, match=r"\.xlsx"):
        result.to_excel(tmp_path / "report.csv")
    (tmp_path / "draws2.out").mkdir()
    with pytest.raises(ModelError, match="folder"):
        result.to_coda(tmp_path / "draws")
    assert [path.name for path in tmp_path.iterdir()] == ["draws2.out"]


def test_draws_come_back_to_the_last_bit(result, tmp_path):
    again = bayesreg.read_coda(*result.to_coda(tmp_path / "fit.v2"))
    pd.testing.assert_frame_equal(again, result.outpost.drop(columns=["LogLike", "LogPost"]), check_exact=True)
    for name in ("draws.csv", "draws.parquet"):
        fit("y ~ g", DATA, freq="n", bayes=dict(seed=77, nmc=1000, nchain=2, outpost=tmp_path / name))
        pd.testing.assert_frame_equal(bayesreg.summarize(tmp_path / name).outpost, result.outpost, check_exact=True)


@pytest.mark.parametrize(
    "index, chain, message",
    [
        ("a 1 2\nb 3 4\n", "1 .5\n2 .6\n1 7\n", "cut short"),
        ("a 1 2\nb 3 4\n", "", "cut short"),
        ("a 1 2\nb 3 4\n", "1 .5\n2 .6\n2 7\n3 8\n", "different iterations"),
        ("a 1 4\n", "1 .5\n2 .6\n1 7\n2 8\n", "do not rise"),
        ("a 1 2\nb 2 4\n", "1 .5\n2 .6\n1 7\n2 8\n", "same lines"),
        ("a 1 2\na 3 4\n", "1 .5\n2 .6\n1 7\n2 8\n", "taken"),
        ("a 1 2\n", "1 0,5\n2 0,6\n", "0,5"),
        ("1 .5\n2 .6\n", "a 1 2\n", "index file first"),
    ],
)
def test_coda_files_that_do_not_agree(index, chain, message, tmp_path):
    (tmp_path / "index").write_text(index)
    (tmp_path / "chain").write_text(chain)
    with pytest.raises(ModelError, match=re.escape(message)):
        bayesreg.read_coda(tmp_path / "index", tmp_path / "chain")


def test_coda_as_bugs_writes_it_on_windows(tmp_path):
    (tmp_path / "index").write_bytes(b"\xef\xbb\xbfb[1,2]\t1\t2\r\nsigma\t3\t4\r\n\r\n")
    (tmp_path / "chain").write_bytes(b"10\t6.73E-01\r\n20\t-1\r\n10\t2\r\n20\t3\r\n")
    draws = bayesreg.read_coda(tmp_path / "index", tmp_path / "chain")
    assert draws.to_dict("list") == {"Iteration": [10, 20], "Chain": [1, 1], "b[1,2]": [0.673, -1], "sigma": [2, 3]}


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_arviz(result):
    arviz = pytest.importorskip("arviz_stats")
    pytest.importorskip("arviz_base")
    tree = result.to_arviz()
    np.testing.assert_array_equal(tree["posterior"]["Intercept"], result.chains["Intercept"])
    mean = result.predict(draws=True).to_numpy()
    density = stats.norm.logpdf(DATA["y"].to_numpy(), mean, np.sqrt(result.outpost[["Dispersion"]].to_numpy()))
    np.testing.assert_allclose(tree["log_likelihood"]["y"], density.repeat(DATA["n"], axis=1).reshape(2, 1000, 45))
    assert arviz.loo(tree).elpd == pytest.approx(result.loo(refits=0)["elpd"], abs=0.01)
    assert "log_likelihood" not in result.to_arviz(log_likelihood=False)
    assert "log_likelihood" not in bayesreg.summarize(result.outpost).to_arviz()
