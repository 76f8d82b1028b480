"""A file as people save it gives the clean file's values, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlp_research import UserError
from mlp_research.data.cells import Cells
from mlp_research.data.columns import describe_column, looks_like_id, read_features
from mlp_research.data.readers import read_table, table_from_frame
from mlp_research.data.table import Spelling

CLEAN = """\
size,town,sold
1250.5,Ames,2021-03-14
,Boone,2021-04-01
980,Ames,
"""


def features(path, **options):
    cells = Cells(read_table(path, Spelling(**options)))
    frame = read_features(
        cells, [describe_column(cells, c, cells.kind(c)) for c in cells.table.frame]
    )
    return frame.astype({"town": "str"})


def column(values, **options):
    return Cells(table_from_frame(pd.DataFrame({"x": values, "n": 1}), "file", Spelling(**options)))


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return features(tmp_path / "clean.csv")


def test_the_clean_file(clean):
    np.testing.assert_array_equal(clean["size"], [1250.5, np.nan, 980])
    np.testing.assert_array_equal(clean["sold [days]"], [18700, 18718, np.nan])
    np.testing.assert_array_equal(clean["sold [weekday]"], [6, 3, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace("1250.5", "1.250,5"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        "\ufeff" + CLEAN,
        "Sales in Iowa, by town\n\n" + CLEAN,
        "Sales,,\n,,\n" + CLEAN,
        CLEAN.replace("1250.5", '"$1,250.50"'),
        CLEAN.replace("\n,Boone", "\nn/a,Boone"),
        CLEAN.replace("980,Ames", "980,AMES "),
        CLEAN.replace("2021-03-14", "14/03/2021").replace("2021-04-01", "01/04/2021"),
        CLEAN.replace("2021-03-14", "3/14/21").replace("2021-04-01", "4/1/21"),
        CLEAN.replace("2021-03-14", "14-Mar-2021").replace("2021-04-01", '"April 1, 2021"'),
    ],
)
def test_a_variant_gives_the_same(tmp_path, clean, text):
    (tmp_path / "variant.csv").write_bytes(text.encode())
    pd.testing.assert_frame_equal(features(tmp_path / "variant.csv"), clean)


def test_other_formats_give_the_same(tmp_path, clean):
    typed = pd.read_csv(tmp_path / "clean.csv", parse_dates=["sold"])
    typed.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"Sales": []}).to_excel(workbook, index=False)
        typed.to_excel(workbook, index=False, startrow=2)
    (tmp_path / "t.arff").write_text(
        "% Sales\n@RELATION s\n@attribute size numeric\n@ATTRIBUTE 'town' {Ames,Boone}\n"
        "@attribute sold date\n@data\n1250.5,'Ames',2021-03-14\n% a, b, c\n?, Boone,2021-04-01\n"
        "980,Ames,?\n"
    )
    for name in ["t.parquet", "t.xlsx", "t.arff"]:
        pd.testing.assert_frame_equal(features(tmp_path / name), clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no data rows"),
        (b"a,b\n", "no data rows"),
        (b"a,b\n,\n", "no data rows"),
        (b"a,b\nx,2\ny,3\nTotal,7\n", "row of totals"),
        (b"a,a\n1,2\n", "two columns named 'a'"),
        (b"a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 values where the header has 2"),
        (b"a,b,c\n1,2,3\nword\n4,5,6\n", "line 3 has 1 values"),
        (b"a,b,c\nx,2,3\nx,5,6\ny,7\n", "line 4 has 2 values"),
        (b"a,b\n1,\x81\x8d\n", "data.encoding"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / "bad.csv")


def test_a_stray_word_does_not_turn_numbers_into_a_category():
    cells = column([*map(str, range(30)), "twelve"])
    assert cells.kind("x") == "number"
    with pytest.raises(UserError, match="data row 31: 'twelve' is not a number"):
        cells.numbers("x")


@pytest.mark.parametrize(
    "values", [[*"1212121", "two"], ["<0.1"] * 40 + [f"0.{i}" for i in range(11, 29)]]
)
def test_neither_few_values_nor_many_marks_hide_a_column_of_numbers(values):
    assert column(values).kind("x") == "number"


def test_an_accountants_negatives_and_a_web_pages_spaces():
    assert column(["(1.5)", "2.5-", "$3"]).numbers("x").tolist() == [-1.5, -2.5, 3]
    labels = column(["sandy loam", "sandy loam", "sandy\xa0loam"])
    assert describe_column(labels, "x", "category").labels == ["sandy loam"]


def test_ambiguous_spellings_are_never_guessed():
    with pytest.raises(UserError, match=r"data\.decimal"):
        column(["1,234", "2,500"]).numbers("x")
    assert column(["1,234"], decimal=".").numbers("x")[0] == 1234
    assert column(["1,234"], decimal=",").numbers("x")[0] == 1.234
    with pytest.raises(UserError, match=r"data\.day_first"):
        column(["01/02/2024"]).dates("x")
    assert column(["01/02/2024"], day_first=True).dates("x")[0].month == 2


def test_a_point_is_not_trusted_in_a_semicolon_file(tmp_path):
    (tmp_path / "t.csv").write_text("x;n\n1.250;1\n980;2\n")
    with pytest.raises(UserError, match=r"data row 1: '1\.250' could have"):
        Cells(read_table(tmp_path / "t.csv")).numbers("x")


def test_case_is_kept_where_it_is_the_meaning():
    assert describe_column(column(["AA", "Aa", "aa"]), "x", "category").labels == ["AA", "Aa", "aa"]
    assert describe_column(column(["no", "No", "no", "Yes"]), "x", "category").labels == [
        "no",
        "Yes",
    ]


@pytest.mark.parametrize(
    ("values", "is_id"),
    [
        (range(1, 41), True),
        ([f"S{i}" for i in range(40)], True),
        (range(1981, 2021), False),
        (np.arange(40) ** 2, False),
        (np.linspace(0, 1, 40), False),
    ],
)
def test_ids(values, is_id):
    cells = column(list(values))
    assert looks_like_id(cells, "x", cells.kind("x")) == is_id


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_numbers_read_back(values, marks):
    texts = [f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    assert column(texts).numbers("x").tolist() == [float(f"{value:.2f}") for value in values]


def test_kaggle_file_equals_pandas_reading(real_data):
    path = real_data("house-prices/train.csv")
    cells, expected = Cells(read_table(path)), pd.read_csv(path).select_dtypes("number")
    assert [c for c in cells.table.frame if cells.kind(c) == "number"] == list(expected)
    for name in expected:
        np.testing.assert_array_equal(cells.numbers(name), expected[name])
