"""Writes `tables/`, `figures/`, the self-contained `report.html`, and its Word and LaTeX twins."""

import base64
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import tomli_w

from mlp_research.errors import UserError
from mlp_research.reporting import latex
from mlp_research.reporting.checklists import checklists
from mlp_research.reporting.exhibits import (
    DPI,
    Exhibit,
    Figure,
    ReportTable,
    figure_style,
    with_caveats,
)
from mlp_research.reporting.layout import Layout
from mlp_research.reporting.leaderboard import caveats, leaderboard_table
from mlp_research.reporting.methods import Methods
from mlp_research.reporting.report import Report

if TYPE_CHECKING:
    import matplotlib.figure

Saved = tuple[Exhibit, str | None]  # With a figure's image as Base64.

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "templates"),
    autoescape=jinja2.select_autoescape(),
    undefined=jinja2.StrictUndefined,
)
_PAGES.filters["tex"] = latex.escape


def exhibits(report: Report, layout: Layout) -> Iterator[Exhibit]:
    """In the report's order. Ask for them under `figure_style`."""
    # These import matplotlib.
    from mlp_research.reporting.blends import blend_exhibits
    from mlp_research.reporting.diagnostics import diagnostic_exhibits
    from mlp_research.reporting.importance import tuning_exhibits
    from mlp_research.reporting.networks import network_exhibits
    from mlp_research.reporting.saliency import saliency_exhibits
    from mlp_research.reporting.shap_figures import shap_figures

    yield (headline := layout.headline(report))
    if headline.name != "leaderboard":
        yield replace(leaderboard_table(report.results, report.board), max_rows=12)
    if len(report.tests):
        yield layout.tests_table(report)
    yield from layout.exhibits(report)
    fitted = report.results.as_fitted()
    for make in (
        diagnostic_exhibits, saliency_exhibits, shap_figures, network_exhibits, blend_exhibits,
        tuning_exhibits,
    ):  # fmt: skip
        yield from make(fitted)


def draw_figure(
    report: Report, layout: Layout, name: str, options: dict[str, Any]
) -> "matplotlib.figure.Figure":
    from mlp_research.reporting.shap_figures import SHAP_FIGURES

    with figure_style():
        if name in SHAP_FIGURES and len(report.results.details("shap")):
            figure = SHAP_FIGURES[name](report.results.as_fitted(), **options)
        else:
            names = []
            for figure in (part for part in exhibits(report, layout) if isinstance(part, Figure)):
                if figure.name == name:
                    break
                names.append(figure.name)
            else:
                raise UserError(f"This run has no figure {name!r}. It has: {', '.join(names)}.")
            if options:
                raise UserError(f"Only the SHAP figures take options, and {name!r} is none.")
        figure.drawing.set_dpi(DPI)
        figure.drawing.draw_without_rendering()  # Ticks take their style when they are first made.
    return figure.drawing


def write_report(report: Report, layout: Layout) -> Path:
    from mlp_research.reporting.word import write_word  # Imports python-docx.

    manifest, folder = report.manifest, report.results.folder
    methods, verdicts = Methods.of(report, layout), list(layout.conclusion(report))
    with figure_style():
        parts = list(exhibits(report, layout))
        parts += checklists(report, methods, parts, verdicts)
        # Where another table leads, that has said what the leaderboard says.
        folded = [
            layout.is_folded(p) or (i > 0 and p.name == "leaderboard") for i, p in enumerate(parts)
        ]
        sections = save_exhibits(parts, folder, caveats(manifest))
    methods.save(folder)
    content = {
        "title": manifest.study.name,
        "description": manifest.study.description,
        "verdicts": verdicts,
        "caveats": caveats(manifest),
        "findings": manifest.findings,
        "sections": [
            part for part, is_folded in zip(sections, folded, strict=True) if not is_folded
        ],
        "supplement": list(itertools.compress(sections, folded)),
        "manifest": manifest,
        "methods": methods,
        "sources": {source.name: source for task in manifest.tasks for source in task.sources},
        "study": tomli_w.dumps(_without_paths(manifest.study.to_table())),
    }
    write_word(folder, content)
    write_page("report.tex", folder / "report.tex", content)
    return write_page("report.html", folder / "report.html", content)


def save_exhibits(parts: Iterable[Exhibit], folder: Path, notes: Sequence[str]) -> list[Saved]:
    sections: list[Saved] = []
    for part in (with_caveats(part, notes) for part in parts):
        # A name may come from the run's own files, and goes into paths and into LaTeX.
        if not re.fullmatch(r"\w[\w .-]*", part.name):
            raise UserError(f"{folder} is damaged: {part.name!r} cannot name a table or a figure.")
        place = folder / part.folder
        place.mkdir(parents=True, exist_ok=True)
        part.save(place)
        image = None if isinstance(part, ReportTable) else (place / f"{part.name}.png").read_bytes()
        sections.append((part, base64.b64encode(image).decode() if image else None))
    return sections


def write_page(template: str, path: Path, content: dict[str, Any]) -> Path:
    path.write_text(_PAGES.get_template(template).render(content), encoding="utf-8")
    return path


def table_html(table: ReportTable) -> str:
    """For a notebook."""
    return _PAGES.get_template("table.html").render(part=table)


def _without_paths(study: dict[str, Any]) -> dict[str, Any]:
    """The study without what would show a reader the author's folders."""
    models = {
        name: table | ({"function": Path(table["function"]).name} if "function" in table else {})
        for name, table in study["models"].items()
    }
    return {key: value for key, value in study.items() if key != "data"} | {"models": models}
