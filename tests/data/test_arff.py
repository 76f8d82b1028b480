"""ARFF as Weka's documentation of the format describes it."""

import contextlib

import numpy as np
import pytest
import scipy.io.arff
from hypothesis import given
from hypothesis import strategies as st

from mlp_research import UserError
from mlp_research.data.cells import Cells
from mlp_research.data.readers import read_table

HEADER = """% A comment
@RELATION r
@attribute 'the size' REAL % in metres
@attribute grade {3, 1, 2}
@ATTRIBUTE\ttown\t{Ames, 'Des Moines', "a,b", NA, 'it\\'s 5%'}
@data
"""


def read(folder, text):
    (folder / "t.arff").write_text(text, encoding="utf-8")
    return Cells(read_table(folder / "t.arff"))


@pytest.mark.parametrize(
    ("line", "size", "grade", "town"),
    [
        ("1.5,1,Ames", 1.5, "1", "Ames"),
        ("1.5, 1, 'Des Moines' % a, b", 1.5, "1", "Des Moines"),
        ('1.5\t1\t"a,b"', 1.5, "1", "a,b"),
        ("1.5,1,NA,,", 1.5, "1", "NA"),
        ("?,2,'it\\'s 5%'", np.nan, "2", "it's 5%"),
        ("1.5,1,Ames,{0.5}", 1.5, "1", "Ames"),
        ("{0 1.5, 2 'Des Moines'}", 1.5, "3", "Des Moines"),
        ("{1 2}, {4}", 0, "2", "Ames"),
        ("{}", 0, "3", "Ames"),
    ],
)
def test_a_row(tmp_path, line, size, grade, town):
    cells = read(tmp_path, f"{HEADER}2,2,Ames\n\n% between\n{line}\n")
    assert list(map(cells.kind, cells.table.frame)) == ["number", "category", "category"]
    np.testing.assert_array_equal(cells.numbers("the size"), [2, size])
    assert (cells.labels("grade")[1], cells.labels("town")[1]) == (grade, town)
    assert bool(cells.notes()) == line.endswith(("{0.5}", "{4}"))


@pytest.mark.parametrize("line", ["1,2", "1,2,Ames,4", "{3 1}", "{0}"])
def test_a_bad_row_is_named(tmp_path, line):
    with pytest.raises(UserError, match="line 8"):
        read(tmp_path, f"{HEADER}2,2,Ames\n{line}\n")


def test_a_date_has_its_declared_format(tmp_path):
    cells = read(tmp_path, '@attribute d date "dd/MM/yyyy HH:mm"\n@data\n"01/02/2020 13:30"\n?\n')
    assert str(cells.dates("d")[0]) == "2020-02-01 13:30:00"


@given(
    st.lists(
        st.tuples(st.floats(-1e6, 1e6), st.sampled_from(["a", "b", "c d"])), min_size=1, max_size=2
    )
)
def test_scipy_agrees(tmp_path_factory, rows):
    folder = tmp_path_factory.getbasetemp()
    body = "".join(f"{x!r},'{label}'\n" for x, label in rows)
    cells = read(
        folder, f"@relation r\n@attribute x numeric\n@attribute k {{'a','b','c d'}}\n@data\n{body}"
    )
    expected, _ = scipy.io.arff.loadarff(folder / "t.arff")
    np.testing.assert_array_equal(cells.numbers("x"), expected["x"])
    assert cells.labels("k").tolist() == expected["k"].astype(str).tolist()


@given(
    st.lists(
        st.sampled_from([*"{},,'\"%?\\ \t\n\n", "1", "0", "Ames", "@attribute", "@data"]),
        max_size=25,
    ),
    st.booleans(),
)
def test_any_text_is_read_or_refused_in_words(tmp_path_factory, pieces, has_header):
    with contextlib.suppress(UserError):
        cells = read(tmp_path_factory.getbasetemp(), HEADER * has_header + "".join(pieces))
        assert cells.table.frame.shape[1] == 3 or not has_header
