"""CSV files that people open in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mlp_research.errors import UserError

# After a sign, a spreadsheet can run only a call, a link, a cell's name or arithmetic. Labels such
# as "+ve", "-/-" and "-1.5" are none of these, and an apostrophe would break joins on them.
_CELL = r"\b[A-Za-z]{1,3}\$?\d+\b|\b[A-Za-z]{1,3}:\$?[A-Za-z]{1,3}\b"
_RUNS = rf"""[(|!\["&{{=]|{_CELL}|[\d.%]\s*[-+*/^<>:]+\s*[\d.]"""
_FORMULA = rf"(?s)^([=@\t\r].|[+-].*?({_RUNS}))"


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame`, with an apostrophe before any text that would be run as a formula."""
    write_parts([frame], path)


def write_parts(parts: Iterable[pd.DataFrame], path: Path) -> int:
    """As `write_csv`, for frames of the same columns. After a failure, `path` is as it was."""
    is_stream = path.exists() and not path.is_file()  # Such as a pipe.
    path = path.resolve() if path.is_symlink() and not is_stream else path
    draft, n_rows = path if is_stream else path.with_name(f".{path.name}"), 0
    try:
        with draft.open("wb") as file:
            for i, part in enumerate(parts):
                if not i:
                    header = _as_text(part.columns.to_series()).tolist()
                    part[:0].to_csv(file, index=False, header=header, lineterminator="\n")
                file.write(_lines(part))
                n_rows += len(part)
        if not is_stream:
            draft.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if not is_stream and draft.exists():
            draft.unlink()
    return n_rows


def _as_text(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "iuf":
        return cells
    return cells.astype("str").str.replace(_FORMULA, r"'\1", regex=True)


def _lines(frame: pd.DataFrame) -> pa.Buffer:
    """By Arrow, which writes numbers several times faster than pandas."""
    columns = [_as_text(cells) for _, cells in frame.items()]
    table = pa.table(list(map(pa.array, columns)), names=[""] * len(columns))
    # Arrow quotes all text or none.
    is_plain = not any(c.dtype.kind == "O" and c.str.contains('[",\r\n]').any() for c in columns)
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="none" if is_plain else "needed"
    )
    pyarrow.csv.write_csv(table, lines := pa.BufferOutputStream(), options)
    return lines.getvalue()
