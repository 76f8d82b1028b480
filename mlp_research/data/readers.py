"""The one reader of tables. It finds the header and the cells; `cells` says what they mean."""

import csv
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from mlp_research.data.arff import read_header
from mlp_research.data.delimited import SAMPLE_LINES, header_position, read_body, read_text
from mlp_research.data.idx import labels_name, read_images
from mlp_research.errors import UserError, suggest

MAX_BYTES = 2 * 2**30
MAX_VALUES = MAX_BYTES // 8
MAX_WORKBOOK_BYTES = 100 * 2**20  # Compressed, and slow to read.
_VALUES_A_PART = 2**21
_TOTAL = r"(?i)((grand )?totals?|sum):?"
_NO_ROWS = "has no data rows. It needs a header and rows below it."


@dataclass(frozen=True)
class Table:
    """Cells under unique names, without blank rows, and indexed from 0.

    A column is numeric, datetime or stripped text, as its file had it. In text, an empty cell
    is the empty string.
    """

    frame: pd.DataFrame
    origin: str  # For messages.
    has_semicolons: bool = False  # As files have where the comma is the decimal mark.
    first_row: int = 0  # The data rows of its file that come before it.

    def find(self, name: str) -> str | None:
        """The column called `name`, whatever its padding or letter case."""
        if name in self.frame:
            return name
        matches = [c for c in self.frame if folded(c) == folded(name)]
        return matches[0] if len(matches) == 1 else None

    def require(self, name: str, role: str) -> str:
        """As `find`, but a missing column is an error that says what it was wanted as."""
        if (found := self.find(name)) is None:
            raise UserError(
                f"{self.origin} has no column {name!r} ({role}). {suggest(name, self.frame)}"
            )
        return found


def folded(text: str) -> str:
    """What is left of a name or a label without its case, padding and kinds of space."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_table(path: Path, sheet: str | None = None) -> Table:
    """Read delimited text, an Excel workbook, Parquet, ARFF or MNIST's images."""
    [table] = _read(path, sheet, in_parts=False)
    for name, cells in table.frame.iloc[:, :2].items():
        last = cells.iloc[-1]
        if re.fullmatch(_TOTAL, str(last)) and (cells == last).sum() == 1:
            raise UserError(
                f"{path} ends in a row of totals ({last!r} in column {name!r}). Remove that row."
            )
    return table


def read_parts(path: Path, sheet: str | None = None) -> Iterator[Table]:
    """As `read_table`, some rows at a time. Text, Parquet and ARFF may then be of any size."""
    return _read(path, sheet, in_parts=True)


def _read(path: Path, sheet: str | None, in_parts: bool) -> Iterator[Table]:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.")
    n_rows = 0
    try:
        for frame in _frames(path, sheet, in_parts):
            has_semicolons = frame.attrs.pop("delimiter", None) == ";"
            if len(tidy := _tidied(frame, str(path), keep_blank_rows=False)):
                yield Table(tidy, str(path), has_semicolons, n_rows)
                n_rows += len(tidy)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (pa.ArrowInvalid, zipfile.BadZipFile, csv.Error, OSError) as error:
        raise UserError(f"{path} cannot be read: {error}. Correct it or save it again.") from None
    if not n_rows:
        raise UserError(f"{path} {_NO_ROWS}")


def _frames(path: Path, sheet: str | None, in_parts: bool) -> Iterator[pd.DataFrame]:
    suffix = path.suffix.lower()
    if not in_parts:
        check_size(path, MAX_BYTES)
    if suffix in {".parquet", ".pq"}:
        yield from _read_parquet(path, in_parts)
    elif suffix in {".xlsx", ".xlsm"}:
        check_size(path, MAX_WORKBOOK_BYTES)
        yield _read_workbook(path, sheet)
    elif suffix == ".arff":
        yield from read_body(path, *read_header(path), ",", in_parts, is_arff=True)
    elif labels_name(path.name):
        yield read_images(path, MAX_VALUES)
    elif suffix in {".xls", ".ods"}:
        raise UserError(f"{path}: save this workbook as .xlsx or CSV.")
    else:
        yield from read_text(path, in_parts)


def check_size(path: Path, limit: int) -> None:
    if (size := path.stat().st_size) > limit:
        raise UserError(
            f"{path} holds {size / 2**20:,.0f} MiB and the limit is {limit / 2**20:,.0f} MiB. "
            f"Use a part of it{', or save it as CSV' * (limit == MAX_WORKBOOK_BYTES)}."
        )


def _read_parquet(path: Path, in_parts: bool) -> Iterator[pd.DataFrame]:
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
        n_rows, n_columns = file.metadata.num_rows, file.metadata.num_columns
        if in_parts:
            batches = file.iter_batches(max(1, _VALUES_A_PART // max(1, n_columns)))
            yield from (batch.to_pandas() for batch in batches)
        elif n_rows * n_columns > MAX_VALUES:  # Its bytes say little: they are compressed.
            raise UserError(
                f"{path} holds {n_rows * n_columns:,} values and the limit is {MAX_VALUES:,}. "
                "Use a sample of its rows."
            )
        else:
            yield file.read(use_pandas_metadata=True).to_pandas()


def table_from_frame(frame: pd.DataFrame, origin: str, keep_blank_rows: bool = False) -> Table:
    """Tidy a DataFrame into a `Table`, leaving the caller's copy as it is."""
    if frame.size > MAX_VALUES:
        raise UserError(f"{origin} holds {frame.size:,} values and the limit is {MAX_VALUES:,}.")
    if not len(tidy := _tidied(frame, origin, keep_blank_rows)):
        raise UserError(f"{origin} {_NO_ROWS}")
    return Table(tidy, origin)


def _tidied(frame: pd.DataFrame, origin: str, keep_blank_rows: bool) -> pd.DataFrame:
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    columns: dict[str, pd.Series] = {}
    blank_rows = pd.Series(True, index=range(len(frame)))
    for position, (header, cells) in enumerate(frame.reset_index(drop=True).items()):
        name = str(header).strip()
        if cells.dtype.kind in "iufM":
            blank = cells.isna()
        else:
            cells = cells.astype("str").fillna("").str.strip()
            blank = cells == ""
        if not name and blank.all():
            continue
        name = name or f"unnamed {position + 1}"
        if name in columns and not cells.equals(columns[name]):
            raise UserError(f"{origin} has two columns named {name!r}. Rename one.")
        columns[name] = cells
        blank_rows &= blank
    tidy = pd.DataFrame(columns, copy=False)
    if blank_rows.all() or (blank_rows.any() and not keep_blank_rows):
        return tidy[~blank_rows[: len(tidy)]].reset_index(drop=True)
    return tidy


def _read_workbook(path: Path, sheet: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, sheet_name=None, engine="openpyxl", header=None, dtype=object, na_filter=False
    )
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if not filled:
        return pd.DataFrame()
    if sheet is None and len(filled) > 1:
        raise UserError(
            f"{path} has several sheets ({', '.join(filled)}). "
            "Name one with data.sheet, or save it as a file of its own."
        )
    if len(filled) > 1 and sheet not in filled:
        raise UserError(f"{path} has no sheet {sheet!r}. {suggest(str(sheet), filled)}")
    cells = filled[sheet] if sheet in filled else next(iter(filled.values()))
    top = cells.head(SAMPLE_LINES).astype("str").fillna("").to_numpy().tolist()
    header = header_position(top, cells.shape[1])
    body = cells.iloc[header + 1 :]
    return body.mask(body == "").infer_objects().set_axis(top[header], axis=1)
