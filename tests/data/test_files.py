"""Formats and layouts: each gives the clean table, or a message that names the cause."""

import bz2
import contextlib
import csv
import datetime
import gzip
import io
import lzma
import re
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from odf import opendocument
from odf import table as ods

from mlp_research import UserError
from mlp_research.data import table as limits
from mlp_research.data.cells import Cells
from mlp_research.data.readers import read_parts, read_table
from mlp_research.data.table import Spelling


def text_of(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def under_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


def with_row(frame, label, values, position=None):
    position = len(frame) if position is None else position
    row = pd.DataFrame([{"site": label, **values}])
    return pd.concat([frame[:position], row, frame[position:]])


def of_numbers(frame, statistic):
    return frame.drop(columns="site").agg(statistic)


def with_subtotals(frame):
    parts = [
        with_row(own, f"{site} Total", of_numbers(own, "sum"))
        for site, own in frame.groupby("site", sort=False)
    ]
    return with_row(pd.concat(parts), "Grand Total", of_numbers(frame, "sum"))


TEXTS = {
    "spaces": lambda f: text_of(f, sep=" "),
    "aligned under a title": lambda f: "Yields, by site\n\n" + f.to_string(index=False),
    "spaces and decimal commas": lambda f: text_of(f, sep=" ", decimal=","),
    "commas end the rows": lambda f: text_of(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "a comma ends the header": lambda f: text_of(f).replace("\n", ",\n", 1),
    "R's row names": lambda f: f.to_csv(sep="\t", index_label=False),
    "R's default": lambda f: f.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "a repeating index": lambda f: f.set_axis(np.arange(60) % 25).to_csv(),
    "an index saved twice": lambda f: pd.read_csv(io.StringIO(f[::-1][::-1].to_csv())).to_csv(),
    "units": lambda f: under_header(text_of(f), ",mm,-,t/ha"),
    "units in brackets": lambda f: under_header(text_of(f), "[name],[mm],[],[t]"),
    "descriptions": lambda f: under_header(text_of(f), "Town,Annual rain,Soil acidity,Yield"),
    "groups above": lambda f: "Place,Measured,,Result\n" + text_of(f),
    "names in two rows": lambda f: "site,Measured,,\n" + text_of(f).removeprefix("site"),
    "keys above": lambda f: "Station,Bern,Height,540\nYear,2020,Plots,60\n\n" + text_of(f),
    "a title with commas": lambda f: "Variables: rain,ph,tonnes\n" + text_of(f),
    "Excel's hint": lambda f: "sep=;\n" + text_of(f, sep=";", decimal=","),
    "comments": lambda f: "# a, b\n" + under_header(text_of(f), "# checked, 2020") + "# end\n",
    "a source": lambda f: text_of(f) + "\nSource: ministry, 2020\nProvisional\n",
    "a source as Excel saves it": lambda f: text_of(f) + ",,,\nSource: ministry,,,\n",
    "a count of rows": lambda f: text_of(f) + "(60 rows)\n",
    "sums": lambda f: text_of(with_row(f, "", of_numbers(f, "sum"))),
    "one sum": lambda f: text_of(with_row(f, "", {"tonnes": f["tonnes"].sum()})),
    "sums on top": lambda f: text_of(with_row(f, "Switzerland", of_numbers(f, "sum"), 0)),
    "labelled sums": lambda f: text_of(with_row(f, "TOTAL:", of_numbers(f, "sum").round())),
    "rounded means": lambda f: text_of(with_row(f, "Mittelwert", of_numbers(f, "mean").round(1))),
    "bare means and deviations": lambda f: text_of(
        with_row(with_row(f, "", of_numbers(f, "mean")), "", of_numbers(f, "std"))
    ),
    "describe": lambda f: text_of(pd.concat([f, f.describe().rename_axis("site").reset_index()])),
    "notes under a total": lambda f: TEXTS["labelled sums"](f) + "Notes,,,\nConfidential,,,\n",
    "other statistics": lambda f: TEXTS["rounded means"](f) + "CV (%),31,12,9\nLSD (0.05),,,0.4\n",
    "bare subtotals": lambda f: re.sub(r"(?m)^\w+ Total", "", text_of(with_subtotals(f))),
    "German subtotals": lambda f: text_of(with_subtotals(f)).replace("Total", "Ergebnis"),
    "NumPy's header": lambda f: "# " + text_of(f, sep=" "),
    "a logger's header": lambda f: (
        "TOA5,a,b,c,d,e,f,g\n" + under_header(text_of(f), ",mm,,t\n,Tot,Avg,Avg")
    ),
    "a wider table above": lambda f: "a,b,c,d,e,f,g,h\n1,2,3,4,5,6,7,8\n\n" + text_of(f),
    "the USGS's widths": lambda f: under_header(text_of(f, sep="\t"), "15s\t14n\t14n\t14n"),
    "subtotals": lambda f: text_of(with_subtotals(f)),
}


def assert_clean(found, harvest):
    pd.testing.assert_frame_equal(found, harvest)


@pytest.mark.parametrize("form", TEXTS)
def test_layouts_of_text(form, harvest, loaded, tmp_path):
    (tmp_path / "t.txt").write_text(TEXTS[form](harvest), encoding="utf-8")
    assert_clean(loaded(tmp_path / "t.txt"), harvest)


@pytest.mark.parametrize("label", ["SD", "Max", "Total", "average", "N"])
def test_a_case_that_is_called_like_a_statistic_stays(label, harvest, loaded, tmp_path):
    for rows in [[30], [5, 17, 40, 58]] + [[59]] * (label != "Total"):
        frame = harvest.assign(site=harvest["site"].mask(harvest.index.isin(rows), label))
        frame.to_csv(tmp_path / "t.csv", index=False)
        assert_clean(loaded(tmp_path / "t.csv"), frame)


@pytest.mark.parametrize("label", ["", "Total", "mean"])
def test_flags_do_not_make_a_case_a_subtotal(label, tmp_path):
    flags = pd.DataFrame(np.random.default_rng(0).random((90, 6)) < 0.1, columns=[*"abcdef"])
    flags.astype(int).assign(site=np.resize([*"ABCDEFG", label], 90)).iloc[:, ::-1].to_csv(
        tmp_path / "t.csv", index=False
    )
    assert len(read_table(tmp_path / "t.csv").frame) == 90


def test_the_centre_points_and_corners_of_a_design_stay(tmp_path):
    corners = [[a, b, 5 + a + 2 * b] for a in (-1, 0, 1) for b in (-1, 0, 1)]
    for rows in corners, [*corners, [0, 0, 5]]:
        pd.DataFrame(rows, columns=[*"aby"]).to_csv(tmp_path / "t.csv", index=False)
        assert len(read_table(tmp_path / "t.csv").frame) == len(rows)


def test_unknown_rows_under_a_summary_are_an_error(harvest, tmp_path):
    (tmp_path / "t.csv").write_text(TEXTS["labelled sums"](harvest) + "Trend,0.2,0.1,1\n", "utf-8")
    with pytest.raises(UserError, match=r"data row 61 .* more rows follow it"):
        read_table(tmp_path / "t.csv")


def test_sums_under_a_long_table(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(size=(60_000, 2)), columns=[*"xy"])
    pd.concat([frame, frame.agg(["sum"])]).to_csv(tmp_path / "t.csv", index=False)
    assert len(read_table(tmp_path / "t.csv").frame) == 60_000


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig"])
@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zst", ".zip"])
def test_encodings_and_compression(encoding, suffix, harvest, loaded, tmp_path):
    content, path = text_of(harvest, sep="\t").encode(encoding), tmp_path / f"t.csv{suffix}"
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("t.csv", content)
    else:
        packers = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
        packers[".zst"] = lambda content: pa.compress(content, "zstd", asbytes=True)
        path.write_bytes(packers.get(suffix, bytes)(content))
    assert_clean(loaded(path), harvest)


def test_an_accent_far_down_a_file(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"a,b\n" + b"x,1\n" * 200_000 + "é,2\n".encode("cp1252"))
    assert read_table(tmp_path / "t.csv").frame["a"].iloc[-1] == "é"


def test_the_keys_settle_what_a_file_leaves_unclear(harvest, loaded, tmp_path):
    frame = harvest.replace({"Genève": "Москва", "Zürich": "Тверь"})
    (tmp_path / "t.csv").write_text("a,b,c,d\n" + "1,2,3,4\n" * 4 + text_of(frame), "cp1251")
    with pytest.raises(UserError, match=r"data\.header_row"):
        loaded(tmp_path / "t.csv")
    assert_clean(loaded(tmp_path / "t.csv", header_row=6, encoding="cp1251"), frame)
    with pytest.raises(UserError, match=r"not text in utf-8.*data\.encoding"):
        loaded(tmp_path / "t.csv", encoding="utf-8")
    with pytest.raises(UserError, match="'klingon' is no encoding"):
        loaded(tmp_path / "t.csv", encoding="klingon")


def test_the_limit_is_on_the_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 2**19))
    with pytest.raises(UserError, match="once unpacked"):
        read_table(tmp_path / "t.csv.gz")


@pytest.mark.parametrize("rows", [[5], [5, 6], [5, 40], [59]])
@pytest.mark.parametrize("column", [0, 3])
def test_a_stray_quote_swallows_no_row(rows, column, harvest, tmp_path):
    lines = [line.split("\t") for line in text_of(harvest, sep="\t").splitlines()]
    for row in rows:
        lines[row + 1][column] = '"' + lines[row + 1][column]
    (tmp_path / "t.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))
    for read in read_table, lambda path: list(read_parts(path)):
        with pytest.raises(UserError, match=f"line {rows[0] + 2} opens a quote"):
            read(tmp_path / "t.tsv")


def write_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for (row, column), value in np.ndenumerate(np.vstack([frame.columns, frame.to_numpy()])):
        sheet.write(row, column, value)
    book.save(path)


def write_labelled_sav(frame, path):
    codes, labels = pd.factorize(frame["site"])
    labelled = {"site": dict(enumerate(labels))}
    pyreadstat.write_sav(frame.assign(site=codes), str(path), variable_value_labels=labelled)


WRITERS = {
    "t.xls": write_xls,
    "t.xlsx": lambda f, path: f.to_excel(path, index=False, startrow=3, startcol=2),
    "t.ods": lambda f, path: f.to_excel(path, index=False, engine="odf"),
    "t.sav": write_labelled_sav,
    "t.dta": lambda f, path: f.astype({"site": "category"}).to_stata(
        path, write_index=False, version=118
    ),
    "t.xpt": lambda f, path: pyreadstat.write_xport(f, str(path)),
    "t.feather": lambda f, path: f.to_feather(path),
    "t.parquet": lambda f, path: f.to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(name, harvest, loaded, tmp_path):
    WRITERS[name](harvest, path := tmp_path / name)
    assert_clean(loaded(path), harvest)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(UserError, match="cannot be read"):
        read_table(path)


@pytest.mark.parametrize("name", ["t.xlsx", "t.ods"])
def test_merged_cells_and_a_header_of_two_rows(name, harvest, loaded, tmp_path):
    harvest.set_index(["site", "rain"]).to_excel(str(tmp_path / name))
    assert_clean(loaded(tmp_path / name), harvest)
    if name == "t.xlsx":
        book = openpyxl.load_workbook(tmp_path / name)
        sheet = book.create_sheet("grouped")
        for row in [["Yields"], ["site", "2020", None, "tonnes"], [None, "rain", "ph"]]:
            sheet.append(row)
        for row in harvest.itertuples(index=False):
            sheet.append(row)
        sheet["B2"] = "Measured"
        for cells in "A1:D1", "A2:A3", "B2:C2", "D2:D3":
            sheet.merge_cells(cells)
        book.save(tmp_path / name)
        assert_clean(loaded(tmp_path / name, sheet="grouped"), harvest)


@pytest.mark.parametrize("stray", ["XFD1048576", "A1048576", "XFD3"])
def test_hidden_sheets_and_stray_cells(stray, harvest, loaded, tmp_path):
    harvest.to_excel(path := tmp_path / "t.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    book.active[stray] = "x"
    hidden = book.create_sheet("lists")
    hidden["A1"], hidden["XFD1048576"], hidden.sheet_state = "Bern", 1, "hidden"
    book.save(path)
    tracemalloc.start()
    found = loaded(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_clean(found, harvest)
    assert stray in found.attrs["notes"]
    assert peak < 20e6


def test_formulas_without_values_are_an_error(harvest, tmp_path):
    harvest.assign(double="=B2*2").to_excel(path := tmp_path / "t.xlsx", index=False)
    with pytest.raises(UserError, match="cell E2 has a formula without a stored value"):
        read_table(path)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            new.writestr(name, content.replace(b"<v></v>", b"<v>7</v>"))
    assert set(read_table(tmp_path / "saved.xlsx").frame["double"]) == {7}

    harvest.to_excel(path := tmp_path / "t.ods", index=False, engine="odf")
    book = opendocument.load(path)
    book.getElementsByType(ods.TableRow)[2].addElement(ods.TableCell(formula="of:=[.B3]*2"))
    book.save(path)
    with pytest.raises(UserError, match="row 3 has a formula without a stored value"):
        read_table(path)


def test_a_workbooks_dates_and_times(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["day", "clock", "took"])
    for i in range(12):
        day = datetime.datetime(2020, 1, 1, 6 * (i % 2))
        book.active.append([day, datetime.time(i, 30), datetime.timedelta(hours=30 + i)])
    book.save(tmp_path / "t.xlsx")
    cells = Cells(read_table(tmp_path / "t.xlsx"))
    assert list(map(cells.kind, cells.table.frame)) == ["date", "number", "number"]
    assert cells.dates("day").dt.hour.tolist() == [0, 6] * 6
    assert (cells.numbers("clock")[1], cells.numbers("took")[1]) == (1.5, 31)


CELL = st.text("ab é€,;\t|\"'\n1.", max_size=6).map(str.strip)


@given(
    st.lists(st.tuples(st.integers(0, 999), CELL, st.floats(-1e3, 1e3)), min_size=3, max_size=9),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "cp1252", "utf-16"]),
)
def test_what_the_csv_module_writes_reads_back(tmp_path_factory, rows, delimiter, end, encoding):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator=end).writerows(
            [["n", "t", "x"], *rows]
        )
    [table] = read_parts(path)
    assert table.frame.to_numpy().tolist() == [list(map(str, row)) for row in rows]


@given(
    st.lists(
        st.sampled_from([*'a,;\t "\n\n\r#\0é', "1", "2.5", "Total", "mm", "1/2/20"]), max_size=40
    ),
    st.sampled_from([None, 1, 2, 50]),
)
def test_any_text_is_read_or_refused_in_words(tmp_path_factory, pieces, header_row):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes("".join(pieces).encode())
    with contextlib.suppress(UserError):
        cells = Cells(read_table(path, Spelling(header_row=header_row)))
        for name in cells.table.frame:
            read = {"number": cells.numbers, "date": cells.dates, "category": cells.labels}
            assert len(read[cells.kind(name)](name)) == len(cells.table.frame)
