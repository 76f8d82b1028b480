"""What a report is made of, and how each piece is saved."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from mlp_research.reporting import latex
from mlp_research.store.spreadsheet import write_csv

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Table:
    name: str  # Of its files.
    title: str
    caption: str
    data: pd.DataFrame  # At full precision, for the CSV file.
    shown: pd.DataFrame  # Text, for everything else.
    max_rows: int = 40  # The page folds the rest away.

    @property
    def is_numeric(self) -> list[bool]:
        """For each shown column, whether to align it to the right."""
        return [
            name not in {"Run", "Task", "Model", "Against", "Feature"}
            and cells.str.fullmatch(r"((-|< )?\d.*)?").all()
            for name, cells in self.shown.items()
        ]

    def save(self, folder: Path) -> None:
        write_csv(self.data, folder / f"{self.name}.csv")
        (folder / f"{self.name}.md").write_text(self.markdown(), encoding="utf-8")
        (folder / f"{self.name}.tex").write_text(self._latex(), encoding="utf-8")

    def _rows(self) -> list[list[str]]:
        return [list(self.shown.columns), *self.shown.to_numpy().tolist()]

    def markdown(self) -> str:
        header, *body = ([escape_markdown(cell) for cell in row] for row in self._rows())
        rule = ["---:" if numeric else "---" for numeric in self.is_numeric]
        lines = [f"| {' | '.join(row)} |" for row in [header, rule, *body]]
        return "\n".join([*lines, "", escape_markdown(self.caption), ""])

    def _latex(self) -> str:
        columns = "".join("r" if numeric else "l" for numeric in self.is_numeric)
        return latex.tables(self.name, f"{self.title}. {self.caption}", self._rows(), columns)


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    drawing: "matplotlib.figure.Figure"

    def save(self, folder: Path) -> None:
        self.drawing.savefig(folder / f"{self.name}.png", dpi=150)
        self.drawing.set_layout_engine("none")  # Laying out is half the cost, and is done.
        self.drawing.savefig(folder / f"{self.name}.pdf", dpi=200, metadata={"CreationDate": None})


Exhibit = Table | Figure


@contextmanager
def figure_style() -> Iterator[None]:
    import warnings

    import matplotlib

    style = {
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "text.parse_math": False,  # A user's "$" is a dollar sign.
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def varying(shown: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that say whose rows these are, where that is the same throughout."""
    names = [name for name in ("Task", "Model", "Repeat") if name in shown]
    return shown.drop(columns=[name for name in names if shown[name].nunique() == 1])


def rounded(value: float, uncertainty: float) -> str:
    """`value` to two significant digits of its uncertainty, or to four of its own without one."""
    if not math.isfinite(value):
        return ""
    is_known = math.isfinite(uncertainty) and uncertainty > 1e-9 * abs(value)
    scale = uncertainty if is_known else abs(value) / 100 or 1
    decimals = 1 - math.floor(math.log10(scale))
    if decimals > 8 or abs(value) >= 1e12:
        return f"{value:.2e}"
    return f"{round(value, decimals):z.{max(decimals, 0)}f}"


def interval(low: float, high: float, uncertainty: float) -> str:
    return f"{rounded(low, uncertainty)} to {rounded(high, uncertainty)}" * math.isfinite(low)


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.{3 if p < 0.1 else 2}f}"


def listed(names: Sequence[str]) -> str:
    """As "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text).replace("\n", " ")
