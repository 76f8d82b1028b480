"""Delimited text: finding its separator and its header, and reading its cells as text."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

_DELIMITERS = "\t;,|"
SAMPLE_LINES = 200
_BYTES_A_PART = 2**23


def header_position(rows: Sequence[Sequence[str]], width: int) -> int:
    """The first row that is as wide as the table and mostly filled; titles are neither."""
    filled = [sum(bool(cell.strip()) for cell in row[:width]) * (len(row) >= width) for row in rows]
    most = max(filled, default=0)
    return next((i for i, count in enumerate(filled) if count > most / 2), 0)


def read_text(path: Path, in_parts: bool) -> Iterator[pd.DataFrame]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, SAMPLE_LINES))
    delimiter, width = _find_delimiter(lines)
    reader = csv.reader(lines, delimiter=delimiter)
    records = [(row, reader.line_num) for row in reader]
    if not records:
        return
    header, n_lines = records[header_position([row for row, _ in records], width)]
    if not any(line.strip() for line in lines[n_lines:]):
        return
    # Some programs end the header, or every row but the header, with a spare delimiter.
    header = [*header, ""][:width] if not any(header[width:]) else header
    yield from read_body(path, header, n_lines, delimiter, in_parts)


def read_body(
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
