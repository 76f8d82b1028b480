"""Rows that speak of a table and are no cases: sums, means, subtotals and closing remarks."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from mlp_research.data.cells import Cells
from mlp_research.data.header import is_like_number
from mlp_research.data.table import Table
from mlp_research.errors import UserError

_Statistic = Callable[[np.ndarray], Sequence[float]]

_TOTAL = (
    r"(.* )?(sub-? ?)?total[es]?( .*)?|sum(me|ma|a)?|somme|gesamt|insgesamt|all|overall|合计|итого"
)
_STATISTICS: dict[str, _Statistic] = {
    # Under "Total", a column of rates often has their mean.
    _TOTAL: lambda x: [x.sum(), x.mean()],
    r"(.* )?(mean|average|avg|mittel(wert)?|moyenne|m[eé]dia|promedio)s?": lambda x: [x.mean()],
    r"s\.?d|st\.? ?d(ev)?|std\.? ?dev\w*|standard deviation": lambda x: [x.std(ddof=1), x.std()],
    r"var(iance)?": lambda x: [x.var(ddof=1), x.var()],
    r"sem?|standard error": lambda x: [x.std(ddof=1) / np.sqrt(len(x))],
    r"median|50%": lambda x: [np.median(x)],
    r"[27]5%": lambda x: np.quantile(x, [0.25, 0.75]).tolist(),
    r"min(imum)?": lambda x: [x.min()],
    r"max(imum)?": lambda x: [x.max()],
    r"n|count": lambda x: [len(x)],
}
_LABEL = f"(?i)({'|'.join(_STATISTICS)})[.:]?"
_EDGE = 12  # The rows at either end among which summaries are looked for.
_WHOLE_SEARCH = 50_000  # In a table of up to so many rows, subtotals are looked for as well.


def without_remarks(table: Table) -> Table:
    """Without last rows that hold only a sentence, such as "Source: ..." in their first cell."""
    frame, remarks = table.frame, []
    if min(frame.shape) < 2 or frame.iloc[:, 0].dtype.kind != "O":
        return table
    are_numbers = frame.iloc[:20, 0].map(is_like_number).mean() > 0.5
    for row in frame.index[:0:-1][:_EDGE]:
        first, *rest = frame.loc[row]
        is_prose = re.search(r": |^[*#©†]|(\S+ ){3}", first) or (
            are_numbers and " " in first and not is_like_number(first)
        )
        if not is_prose or any(pd.notna(cell) and cell != "" for cell in rest):
            break
        remarks.append(row)
    if not remarks:
        return table
    return table.without(remarks, f"Left out as a remark: {frame.iat[remarks[-1], 0][:40]!r}.")


def without_summaries(table: Table) -> Table:
    """A row is a summary if its numbers are: a label such as "Mean" or "SD" may be a case's."""
    n_rows = len(table.frame)
    labels = _labels(table.frame)
    is_long = n_rows > _WHOLE_SEARCH
    has_blanks = (table.frame.tail(1).isna() | (table.frame.tail(1) == "")).any(axis=None)
    if n_rows < 3 or (is_long and not labels and not has_blanks and not _ends_high(table)):
        return table
    values = _numbers(table, list(labels), 4 if is_long else 12)
    found = sorted(set(_summaries(table, values, labels)))
    last = labels.get(n_rows - 1, "")
    is_lone_total = (
        re.fullmatch(r"(?i)((grand )?totals?|sum):?", last) and [*labels.values()].count(last) == 1
    )
    if is_lone_total and n_rows - 1 not in found:
        raise UserError(
            f"{table.origin} ends in a row of totals ({last!r}, data row {n_rows}) that are not "
            "the sums of the rows above. Remove that row."
        )
    if not found:
        return table
    rows = ", ".join(
        f"{row + 1}{f' ({labels[row]})' * (row in labels) if row in labels else ''}"
        for row in found[:4]
    )
    more = f" and {len(found) - 4} more" * (len(found) > 4)
    return table.without(
        found, f"Left out as sums or statistics of other rows: data row {rows}{more}."
    )


def _labels(frame: pd.DataFrame) -> dict[int, str]:
    if len(frame) > _WHOLE_SEARCH:
        frame = pd.concat([frame.head(_EDGE), frame.tail(_EDGE)])
    texts = [column for _, column in frame.iloc[:, :40].items() if column.dtype.kind == "O"]
    labels: dict[int, str] = {}
    for column in texts:
        found = column[column.str.fullmatch(_LABEL)]
        if len(found) <= len(column) * 0.4:  # Or else it is a usual label of the cases.
            labels = found.to_dict() | labels
    return labels


def _ends_high(table: Table) -> bool:
    """Whether the last row of a long table could hold sums, by a look at its first rows."""
    ends = pd.concat([table.frame.iloc[:100, :12], table.frame.iloc[-1:, :12]])
    sizes = ends.apply(
        lambda c: pd.to_numeric(c.astype("str").str.replace(",", "."), errors="coerce")
    ).abs()
    return bool((sizes.iloc[-1] > 1000 * sizes.iloc[:-1].mean()).sum() > sizes.iloc[-1].count() / 2)


def _numbers(table: Table, labelled: list[int], n_columns: int) -> np.ndarray:
    """Some columns of numbers, a row of the result each."""
    columns = []
    for name, column in table.frame.items():
        if column.dtype.kind == "O":
            if not any(map(is_like_number, column.iloc[1:20])):
                continue
            words = [row for row in labelled if not is_like_number(column[row])]
            column = column.mask(column.index.isin(words), "") if words else column
        cells = Cells(
            Table(column.to_frame(name), table.origin, table.spelling, table.has_semicolons)
        )
        with contextlib.suppress(UserError):
            if column.dtype.kind in "iufO" and name not in table.categories:
                columns.append(cells.numbers(name).to_numpy())
        if len(columns) == n_columns:
            break
    return np.array(columns).reshape(len(columns), len(table.frame))


def _summaries(table: Table, values: np.ndarray, labels: dict[int, str]) -> Iterator[int]:
    n_rows = values.shape[1]
    is_case = ~np.isin(np.arange(n_rows), list(labels))
    # Subtotals stand among the cases. Nearly all rows of such labels must then be summaries.
    inner = sorted(row for row in labels if is_case[:row].any())
    groups = zip([-1, *inner], inner, strict=False)
    if 1 < len(inner) <= 2000:
        fitting = [
            r for before, r in groups if _fits(values[:, r], values[:, before + 1 : r], labels[r])
        ]
        n_inner = sum(is_case[row - 1] for row in inner)
        yield from fitting if len(fitting) >= max(2, 0.9 * n_inner) else []
    cases = np.flatnonzero(is_case)
    for row in (row for row in labels if len(cases) and not cases[0] < row < cases[-1]):
        if _fits(values[:, row], values[:, cases], labels[row]):
            yield row
    blanks = (
        (table.frame.isna() | (table.frame == "")).to_numpy() if n_rows <= _WHOLE_SEARCH else None
    )
    ends = [(cases[-n:], cases[:-n]) for n in (4, 3, 2, 1)] + [(cases[:1], cases[1:])]
    for rows, rest in ((rows, rest) for rows, rest in ends if len(rest) >= 5):
        is_odd = blanks is not None and (blanks[rows].all(axis=0) & ~blanks[rest].any(axis=0)).any()
        if all(_is_unlabelled_summary(values[:, row], values[:, rest], is_odd) for row in rows):
            yield from rows.tolist()
            # A labelled row beside them was compared with too many rows.
            yield from (
                r
                for r in labels
                if not rest[0] < r < rest[-1] and _fits(values[:, r], values[:, rest], labels[r])
            )
            return


def _pairs(row: np.ndarray, cases: np.ndarray) -> Iterator[tuple[float, float, np.ndarray]]:
    """Each of a row's values with how far rounding may have moved it, and its column's values."""
    for value, column in zip(row, cases, strict=True):
        column = column[~np.isnan(column)]
        if not np.isnan(value) and len(column) > 1:
            decimals = len(np.format_float_positional(value).partition(".")[2])
            yield value, max(0.51 * 10.0**-decimals, 1e-7 * abs(value)), column


def _fits(row: np.ndarray, cases: np.ndarray, label: str) -> bool:
    name = next((n for n in _STATISTICS if re.fullmatch(f"(?i)({n})[.:]?", label)), _TOTAL)
    fits = [
        np.abs(np.subtract(_STATISTICS[name](column), value)).min() <= rounding
        for value, rounding, column in _pairs(row, cases)
    ]
    return bool(fits) and np.mean(fits) >= (0.5 if name == _TOTAL else 0.75)


def _is_unlabelled_summary(row: np.ndarray, cases: np.ndarray, is_odd: bool) -> bool:
    """Whether a case could hardly be so near its columns' sums, means or deviations by chance."""
    chance, fits, n_sums = 1e-3 if is_odd else 1.0, [], 0
    for value, rounding, column in _pairs(row, cases):
        statistics = np.array([column.sum(), column.mean(), column.std(ddof=1), column.std()])
        near = np.abs(statistics - value) <= rounding
        fits.append(near.any())
        n_sums += near[0] and abs(value) > 2 * np.abs(column).max()
        chance *= min(1, 8 * rounding / max(statistics[-1], rounding))
    return bool(fits) and (n_sums >= len(fits) / 2 or (all(fits) and chance < 1e-5))
