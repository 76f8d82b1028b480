"""The one reader of tables. It finds the header and the cells; `cells` says what they mean."""

import csv
import itertools
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from mlp_research.data.arff import read_header
from mlp_research.data.idx import labels_name, read_images
from mlp_research.errors import UserError, suggest

MAX_BYTES = 2 * 2**30
MAX_VALUES = MAX_BYTES // 8
MAX_WORKBOOK_BYTES = 100 * 2**20  # Compressed, and slow to read.
_BYTES_A_PART = 2**23
_VALUES_A_PART = 2**21
_NO_ROWS = "has no data rows. It needs a header and rows below it."
_DELIMITERS = "\t;,|"
_SAMPLE_LINES = 200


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
        matches = [c for c in self.frame if c.casefold() == name.strip().casefold()]
        return matches[0] if len(matches) == 1 else None

    def require(self, name: str, role: str) -> str:
        """As `find`, but a missing column is an error that says what it was wanted as."""
        if (found := self.find(name)) is None:
            raise UserError(
                f"{self.origin} has no column {name!r} ({role}). {suggest(name, self.frame)}"
            )
        return found


def read_table(path: Path, sheet: str | None = None) -> Table:
    """Read delimited text, an Excel workbook, Parquet, ARFF or MNIST's images."""
    [table] = _read(path, sheet, in_parts=False)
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
    suffix, size = path.suffix.lower(), path.stat().st_size
    if not in_parts:
        _check_size(path, size, MAX_BYTES)
    if suffix in {".parquet", ".pq"}:
        yield from _read_parquet(path, in_parts)
    elif suffix in {".xlsx", ".xlsm"}:
        _check_size(path, size, MAX_WORKBOOK_BYTES)
        yield _read_workbook(path, sheet)
    elif suffix == ".arff":
        yield from _read_body(path, *read_header(path), ",", in_parts, is_arff=True)
    elif labels_name(path.name):
        yield read_images(path, MAX_VALUES)
    elif suffix in {".xls", ".ods"}:
        raise UserError(f"{path}: save this workbook as .xlsx or CSV.")
    else:
        yield from _read_text(path, in_parts)


def _check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(
            f"{path} holds {size / 2**20:,.0f} MiB and the limit is {limit / 2**20:,.0f} MiB. "
            f"Use a sample of its rows{', or save it as CSV' * (limit < MAX_BYTES)}."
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


def _header_position(rows: Sequence[Sequence[str]], width: int) -> int:
    """The first row that is as wide as the table and mostly filled; titles are neither."""
    filled = [sum(bool(cell.strip()) for cell in row[:width]) * (len(row) >= width) for row in rows]
    most = max(filled, default=0)
    return next((i for i, count in enumerate(filled) if count > most / 2), 0)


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
    top = cells.head(_SAMPLE_LINES).astype("str").fillna("").to_numpy().tolist()
    header = _header_position(top, cells.shape[1])
    body = cells.iloc[header + 1 :]
    return body.mask(body == "").infer_objects().set_axis(top[header], axis=1)


def _read_text(path: Path, in_parts: bool) -> Iterator[pd.DataFrame]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, _SAMPLE_LINES))
    delimiter, width = _find_delimiter(lines)
    reader = csv.reader(lines, delimiter=delimiter)
    records = [(row, reader.line_num) for row in reader]
    if not records:
        return
    header, n_lines = records[_header_position([row for row, _ in records], width)]
    if not any(line.strip() for line in lines[n_lines:]):
        return
    # Some programs end the header, or every row but the header, with a spare delimiter.
    header = [*header, ""][:width] if not any(header[width:]) else header
    yield from _read_body(path, header, n_lines, delimiter, in_parts)


def _read_body(
    path: Path,
    header: list[str],
    n_skipped: int,
    delimiter: str,
    in_parts: bool,
    is_arff: bool = False,
) -> Iterator[pd.DataFrame]:
    def judge(row: pyarrow.csv.InvalidRow) -> str:
        is_comment = is_arff and row.text.startswith("%")
        return "skip" if is_comment or not row.text.strip(f" {delimiter}") else "error"

    positions = [str(i) for i in range(len(header))]
    options = (
        pyarrow.csv.ReadOptions(
            skip_rows=n_skipped, column_names=positions, block_size=_BYTES_A_PART
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char="'" if is_arff else '"',
            escape_char=is_arff and "\\",
            newlines_in_values=not is_arff,
            invalid_row_handler=judge,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.large_string())),
    )
    parts = (
        pyarrow.csv.open_csv(path, *options) if in_parts else [pyarrow.csv.read_csv(path, *options)]
    )
    for cells in parts:
        frame = cells.to_pandas().set_axis(header, axis=1)
        if is_arff:
            # Values may also be in double quotes or follow a space, and comments may hold commas.
            frame = frame[~frame.iloc[:, 0].str.startswith("%")]
            frame = frame.apply(lambda column: column.str.strip(" '\""))
        frame.attrs["delimiter"] = delimiter
        yield frame


def _find_delimiter(lines: Sequence[str]) -> tuple[str, int]:
    """The delimiter that gives the most rows one width, and that width.

    `csv.Sniffer` is misled by titles and by decimal commas, the two cases that matter here.
    """
    best, most = (",", 1), 0
    for delimiter in _DELIMITERS:
        rows = csv.reader(lines, delimiter=delimiter)
        widths = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        if width > 1 and count > most:
            best, most = (delimiter, width), count
    return best
