"""The files of SAS, Stata and SPSS."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from bayesreg import ModelError, fit, priors, read_data

LINE = pd.DataFrame({"y": [1.0, 3, 2, 5, 4, 6], "x": np.arange(6.0)})


def written(folder, suffix, frame, **options):
    write = {"xpt": pyreadstat.write_xport, "dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}[suffix]
    write(frame, folder / f"data.{suffix}", **options)
    return folder / f"data.{suffix}"


@pytest.mark.parametrize(
    "suffix, formats, number, expected",
    [
        ("xpt", "DATE9. MONYY7. YYQ6. YYMMDD10. E8601DA10. WORDDATE18. YEAR4.", 21915, pd.Timestamp("2020-01-01")),
        ("xpt", "DATETIME20. E8601DT19. DTDATE9.", 86400.5, pd.Timestamp("1960-01-02 00:00:00.5")),
        ("xpt", "TIME10. HHMM8. MMSS8.", 90000, pd.Timedelta(hours=25)),
        ("xpt", "BEST12. COMMA8.2", 21915, 21915),
        ("dta", "%td %tdCCYY-NN-DD", 21915, pd.Timestamp("2020-01-01")),
        ("dta", "%tc", 1500, pd.Timestamp("1960-01-01 00:00:01.5")),
        ("dta", "%tw", 53, pd.Timestamp("1961-01-08")),
        ("dta", "%tm", 721, pd.Timestamp("2020-02-01")),
        ("dta", "%tq", -1, pd.Timestamp("1959-10-01")),
        ("sav", "DATE11 MOYR8 QYR8 DATETIME20", 13797216000, pd.Timestamp("2020-01-01")),
        ("sav", "TIME8 DTIME12", 90000, pd.Timedelta(hours=25)),
    ],
)
def test_dates_and_durations(suffix, formats, number, expected, tmp_path):
    formats = {f"v{j}": name for j, name in enumerate(formats.split())}
    path = written(tmp_path, suffix, pd.DataFrame(dict.fromkeys(formats, (number, np.nan))), variable_format=formats)
    for _, column in read_data(path).items():
        assert column.dtype != object and column[0] == expected and pd.isna(column[1])


def test_a_wild_date_blocks_only_a_model_that_uses_it(tmp_path):
    path = written(tmp_path, "xpt", LINE.assign(day=[1, 2, 1e12, 4, 5, 6]), variable_format={"day": "DATE9."})
    assert fit("y ~ x", path).tables["ParameterEstimates"].loc["x", "Estimate"] == pytest.approx(31 / 35)
    with pytest.raises(ModelError, match=r"day has 1e\+12 in row 3"):
        fit("y ~ day", path)


@pytest.mark.parametrize(
    "suffix, options, columns",
    [("xpt", {"file_format_version": 5}, 3), ("xpt", {"file_format_version": 8}, 2), ("dta", {}, 2), ("sav", {}, 2)],
)
def test_a_file_cut_short(suffix, options, columns, tmp_path):
    frame = pd.DataFrame(np.arange(1.0, 1 + 100 * columns).reshape(100, -1)).add_prefix("v")
    path = written(tmp_path, suffix, frame, **options)
    pd.testing.assert_frame_equal(read_data(path), frame)
    path.write_bytes(path.read_bytes()[:-160])
    with pytest.raises(ModelError, match="Cannot read"):
        read_data(path)


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(suffix, tmp_path):
    columns = dict(arm=[1, 2, 3, 1, 2, 4], dead=[0, 1] * 3, age=[30, 41, 99, 35, 52, 47], pain=[1, 2, 3, 4, 2, 3])
    labels = {
        "arm": {1: "Placebo", 2: "Low", 3: "High", 4: "High"},
        "dead": {0: "No", 1: "Yes"},
        "age": {99: "Refused"},
        "pain": {1: "None", 4: "Worst"},
    }
    path = written(tmp_path, suffix, LINE.assign(**columns), variable_value_labels=labels)
    frame = read_data(path)
    assert list(frame["arm"].cat.categories) == ["Placebo", "Low", "High (3)", "High (4)"]
    assert all(frame[name].tolist() == columns[name] for name in ("dead", "pain"))
    assert list(frame.attrs["ambiguous"]) == ["age"]
    with pytest.raises(ModelError, match="labelled 'Refused'"):
        fit("y ~ age", path)
    for missing, used in (("Refused", 5), (99, 5), ("", 6)):
        assert fit("y ~ age", read_data(path, missing=missing)).tables["NObs"].loc["Used", "Value"] == used


def test_declared_missing_codes(tmp_path):
    spss = written(tmp_path, "sav", pd.DataFrame({"v": [1.0, -9, 2]}), missing_ranges={"v": [-9]})
    stata = written(tmp_path, "dta", pd.DataFrame({"v": [1, "a", 2]}), missing_user_values={"v": ["a"]})
    for path in (spss, stata):
        np.testing.assert_array_equal(read_data(path)["v"], [1, np.nan, 2])


@pytest.mark.parametrize("names", [{}, {"_NAME_": ""}])
def test_cov_rows_with_no_names_follow_the_columns(names):
    table = pd.DataFrame({"_TYPE_": ["MEAN", "COV", "COV"], "x": [1, 4, 0.5], "Intercept": [2, 0.5, 1]} | names)
    results = [
        fit("y ~ x", LINE, bayes=dict(seed=1, coeffprior=prior))
        for prior in (table, priors.Normal([2, 1], cov=[[1, 0.5], [0.5, 4]]))
    ]
    pd.testing.assert_frame_equal(*(result.tables["CoeffPrior"].sort_index() for result in results), check_like=True)
