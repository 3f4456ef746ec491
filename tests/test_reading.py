"""A data file, as people really save it, gives the clean file's values or a message that names the cause."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesreg
from bayesreg import ModelError, fit
from bayesreg.io.reading import read_data
from bayesreg.io.tables import as_frame

CLEAN = pd.DataFrame(
    {"y": [1200.5, 2.25, -3.0, 4.5, 7.0, 6.5], "x": [1.0, 2, np.nan, 4, 5, 6], "arm": ["a", "Zoë", "None"] * 2}
)
TEXT = "y,x,arm\n1200.5,1,a\n2.25,2,Zoë\n-3,,None\n4.5,4,a\n7,5,Zoë\n6.5,6,None\n"
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def workbook(merged=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return workbook


SAME = {
    "clean": TEXT,
    "byte-order mark": "\ufeff" + TEXT,
    "windows": TEXT.replace("\n", "\r\n"),
    "tabs": TEXT.replace(",", "\t"),
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": TEXT.replace("1200.5", '"1,200.5"'),
    "titles": "Study 12\nExported on Monday,,\n\n" + TEXT,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": TEXT.replace("4.5", ",,\n\n  \n4.5") + "\n\n",
    "spaces": TEXT.replace(",", " , "),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "row numbers": "".join(f"{k or ''},{line}\n" for k, line in enumerate(TEXT.split())),
    "decomposed accent": TEXT.replace("ë", "e\u0308", 1),
    "minus sign": TEXT.replace("-", "\u2212"),
    **{f"missing as {mark}": TEXT.replace(",,", f",{mark},") for mark in (".", "NA", "NaN", "#N/A", ".A", "NULL")},
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(form, write):
    pd.testing.assert_frame_equal(read_data(write(SAME[form])), CLEAN)


def test_other_formats(tmp_path, workbook):
    rows = [
        ["Study 12"],
        [],
        [None, *CLEAN],
        *([None, *row] for row in CLEAN.replace(np.nan, None).to_numpy().tolist()),
    ]
    CLEAN.to_parquet(tmp_path / "data.parquet")
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    for path in (workbook(Notes=[["Read me"]], Data=rows), tmp_path / "data.parquet", tmp_path / "data.csv.gz"):
        pd.testing.assert_frame_equal(read_data(path), CLEAN)
        assert fit("y ~ x", path).tables["ModelInfo"].loc["Data Set", "Value"] == path.name


@settings(max_examples=40, deadline=None)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.sampled_from([",.", ";,", "\t."]))
def test_numbers_come_back_to_the_last_bit(tmp_path_factory, values, marks):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    pd.DataFrame({"x": values, "half": 0.5}).to_csv(path, index=False, sep=marks[0], decimal=marks[1])
    assert read_data(path)["x"].tolist() == values


@pytest.mark.parametrize(
    "text, message",
    [
        (TEXT + "Total,18,\n", "line 8 looks like a row of totals"),
        (TEXT + "1217.75,18,\n,,Source: the registry\n", "line 8 looks"),
        (TEXT + "Source: the registry\n", "line 8 does not have the 3 cells"),
        (TEXT.replace("4.5,4", "4,5,4"), "line 5 does not have the 3 cells"),
        (TEXT.replace(",a\n2", ',"a\n2'), "quotation mark in line 2"),
        (TEXT.replace("\n", ",\n").replace("4.5,4,a,", "4,5,4,a"), "line 5 has 'a' in column 4"),
        ("1,2\n3,4\n", "numbers where the column names should be"),
        ("y\n1,5\n2,5\n", "decimal commas"),
        (TEXT.replace("y,x,arm", "y,x,x"), "more than one column called x"),
        (TEXT.replace("2.25", "#DIV/0!"), "#DIV/0!"),
        ('y,x\n1,"1,234"\n2,"2,500"\n4,17\n', "'1,234' in line 2 .* decimal mark"),
        ("y;x\n1;1.234\n2;2.500\n4;17\n", "'1.234' in line 2 .* decimal mark"),
        ("y,x\n1,EU\n2,NA\n4,EU\n5,NA\n", "'NA' in line 3 .* a level or a missing value"),
        ("y,x\n1,01/02/2024\n2,01/03/2024\n4,01/03/2024\n", "a date"),
        ("y,x\n1,(1.5)\n2,(2.5)\n4,3\n", "negative number"),
        ("y,x\n1,None\n2,1\n4,2\n3,2\n", "'None'"),
        (TEXT.replace("arm\n", "arm\nmg,days,\n"), "'mg' in line 2 .* units"),
        ("", "empty"),
    ],
)
def test_messages_name_the_cause(text, message, write):
    with pytest.raises(ModelError, match=message):
        fit("y ~ x", write(text))


def test_options_settle_what_is_open(write):
    amounts, regions = 'y,x\n1,"1,234"\n2,17\n', "y,x\n1,EU\n2,NA\n"
    assert read_data(write(amounts), decimal=".")["x"].tolist() == [1234, 17]
    assert read_data(write(amounts), decimal=",")["x"].tolist() == [1.234, 17]
    assert read_data(write(regions), missing="")["x"].tolist() == ["EU", "NA"]
    assert read_data(write(regions), missing="NA")["x"].isna().tolist() == [False, True]
    assert read_data(write("y,x\n-99.0,1\n2,3\n"), missing=-99)["y"].isna().tolist() == [True, False]
    pd.testing.assert_frame_equal(read_data(write("a,b,c\n" + TEXT + "Total,18,\nnote\n"), header=2, footer=2), CLEAN)
    assert len(read_data(write(TEXT + "1,1,Total\n"), footer=0)) == 7
    with pytest.raises(ModelError, match="sheet does not apply"):
        read_data(write(TEXT), sheet="Data")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_never_guessed(encoding, write):
    path = write(TEXT, encoding=encoding)
    with pytest.raises(ModelError, match="not UTF-8"):
        read_data(path)
    pd.testing.assert_frame_equal(read_data(path, encoding=encoding), CLEAN)


def test_an_ambiguous_column_matters_only_while_it_is_used_and_unconverted(write):
    path = write("y,x,region\n1,1,EU\n2,2,NA\n4,3,EU\n5,5,NA\n")
    assert fit("y ~ x", path).tables["NObs"].loc["Used", "Value"] == 4
    renamed = read_data(path).replace({"region": {"NA": "America"}})
    assert "region[T.EU]" in fit("y ~ region", renamed).tables["ParameterEstimates"].index


def test_identifiers_keep_every_digit(write):
    data = read_data(write("id,card,ok,day\n007,9007199254740993,TRUE,2024-01-31\n7,9007199254740992,false,\n"))
    assert data["id"].tolist() == ["007", "7"] and data["card"].nunique() == 2
    assert data["ok"].tolist() == [True, False] and data["day"][0] == pd.Timestamp("2024-01-31")


def test_workbooks(workbook):
    rows = [["site", "y"], ["north", 1], [None, 2], ["south", "#DIV/0!"]]
    data = read_data(workbook(merged="A2:A3", Data=rows))
    assert data["site"].tolist() == ["north", "north", "south"] and data["y"][2] == "#DIV/0!"
    path = workbook(First=rows, Second=[["a", "b"], [1, 2]])
    with pytest.raises(ModelError, match="'First', 'Second'"):
        read_data(path)
    assert list(read_data(path, sheet="Second")) == ["a", "b"]


def test_sas_transport_files(tmp_path):
    path = tmp_path / "trial.xpt"
    days = [datetime.date(2024, 1, k) for k in range(1, 6)]
    data = pd.DataFrame({"Y": [0.0, 1, 3, 2, 255], "X": [0.0, 1, 2, 3, 4], "DAY": days})
    pyreadstat.write_xport(data, path, column_labels={"Y": "Change from baseline"})
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"\x42\xff" + bytes(6), b"A" + bytes(7)))  # 255 becomes the special missing .A
    np.testing.assert_array_equal(read_data(path)["Y"], [0, 1, 3, 2, np.nan])
    result = fit("Y ~ X", path)
    assert result.tables["Variables"]["Label"].to_dict() == {"Y": "Change from baseline"}
    assert "Change from baseline" in str(result)
    with pytest.raises(ModelError, match="dates"):
        fit("Y ~ DAY", path)
    for damaged, message in ((whole[:-30], "cut short"), (whole + whole[240:], "several data sets")):
        path.write_bytes(damaged)
        with pytest.raises(ModelError, match=message):
            read_data(path)


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.sas7bdat", "data.docx"])
def test_a_file_that_is_not_what_its_name_says(name, write):
    with pytest.raises(ModelError, match=f"Cannot read .*{name}"):
        read_data(write(TEXT, name))


def test_polars():
    data = bayesreg.datasets.load("birthwt").iloc[::-1]
    expected = fit("bwt ~ race + lwt", data).tables["ParameterEstimates"]
    frame = pl.from_pandas(data)
    for form in (frame, frame.lazy(), frame.cast({"race": pl.Categorical})):
        pd.testing.assert_frame_equal(fit("bwt ~ race + lwt", form).tables["ParameterEstimates"], expected)
    ordered = frame.cast({"race": pl.Enum(["white", "other", "black"])})
    assert as_frame(ordered)["race"].cat.categories[0] == "white"


def test_long_ids_keep_every_digit(tmp_path):
    ids = [None, -(2**53) - 1, -(2**53), 2**53 + 1]
    table = pl.DataFrame({"id": ids, "y": [1.0, 2, 3, 4]})
    table.write_parquet(tmp_path / "data.parquet")
    table.write_csv(tmp_path / "data.csv")
    for name in ("data.parquet", "data.csv"):
        assert [int(value) for value in read_data(tmp_path / name)["id"].dropna()] == ids[1:]
