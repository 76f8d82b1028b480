"""Run built-in studies afresh, keep their tables and figures here, and rewrite the index.

python3 bootstrap.py python reports/remake.py [STUDY]...
"""

import re
import shutil
import sys
import time
from pathlib import Path

import pandas as pd

import mlp_research
from mlp_research.builtin import builtin_files
from mlp_research.domain import find_domain
from mlp_research.reporting.comparisons import subject
from mlp_research.reporting.exhibits import ReportTable, escape_markdown, p_value, rounded, varying
from mlp_research.reporting.leaderboard import caveats, quotations, spread
from mlp_research.store.folder import open_results
from mlp_research.store.results import Results

HERE = Path(__file__).resolve().parent
FIRST = [
    "house-prices",
    "house-prices-kaggle",
    "concrete-mixes",
    "breast-cancer",
    "electricity",
    "drought",
    "vpn",
    "land-use",
    "fashion-mnist",
]
INTRODUCTION = """# The built-in studies

`python3 bootstrap.py python reports/remake.py` makes this page and everything beside it. Each table
sets a study's first network beside its best rival: a baseline, where the study has one. The test is
the paired one of the study's report. Times are for a whole study on 2 cores, of either of
the [two machines](../docs/performance.md).
"""
MAX_TASKS = 12


def beside_rivals(results: Results, board: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    manifest, first, rows = results.manifest, subject(results.manifest), []
    tests = tests[tests["model"] == first].set_index(["task", "against"])
    for task in manifest.tasks[:MAX_TASKS]:
        own, metrics = board[board["task"] == task.name], {m.name: m.label for m in task.metrics}
        ours, others = own[own["model"] == first].iloc[0], own[own["model"] != first]
        row = {"Task": task.name, "Metric": task.metrics[0].label}
        row[first] = rounded(ours["mean"], spread(own))
        if len(others):
            rival = others.sort_values(
                "model", key=lambda m: m.isin(manifest.networks), kind="stable"
            ).iloc[0]
            row["Best rival"] = f"{rounded(rival['mean'], spread(own))} ({rival['model']})"
            ahead = min(ours, rival, key=lambda model: model.name)  # The board's order.
            row["Ahead"] = "tie" if ours["mean"] == rival["mean"] else ahead["model"]
            if (key := (task.name, rival["model"])) in tests.index:
                row["Corrected p"] = p_value(tests["p_holm"][key])
        for name in dict.fromkeys(figure.metric for figure in task.published):
            quoted = ", ".join(
                f"{f.value:g} ({f.model})" for f in task.published if f.metric == name
            )
            if name not in (None, task.metrics[0].name):
                quoted = f"{metrics[name]}: {quoted}, beside our {ours[name]:.3f}"
            row["Published, quoted"] = quoted
        rows.append(row)
    return varying(pd.DataFrame(rows).fillna(""))


def section(name: str, results: Results, seconds: float) -> str:
    manifest, layout = results.manifest, find_domain(results.manifest.domain).layout
    report = layout.report(results)
    shown = beside_rivals(results, report.board, report.tests)
    notes = [f"The first {MAX_TASKS} tasks."] if len(manifest.tasks) > MAX_TASKS else []
    table = ReportTable(
        "", "", " ".join([*notes, *quotations(manifest), *caveats(manifest)]), shown, shown
    )
    verdicts = layout.conclusion(report)
    return "\n\n".join(
        [
            f"## {name}",
            f"{manifest.study.description} It takes {seconds:.0f} s. "
            f"[Leaderboard]({name}/tables/leaderboard.md), [tables]({name}/tables), "
            f"[figures]({name}/figures).",
            *map(escape_markdown, verdicts),
            table.markdown().rstrip() + "\n",
        ]
    )


def remake(name: str) -> None:
    folder, started = HERE.parent / "runs" / "reports" / name, time.perf_counter()
    shutil.rmtree(folder, ignore_errors=True)
    mlp_research.run(name, out=folder)
    keep(name, folder, time.perf_counter() - started)


def keep(name: str, folder: Path, seconds: float) -> None:
    shutil.rmtree(HERE / name, ignore_errors=True)
    for part in ("tables", "figures"):
        shutil.copytree(folder / part, HERE / name / part)
    index = HERE / "README.md"
    old = re.split(r"\n(?=## )", index.read_text("utf-8"))[1:] if index.exists() else []
    sections = {text.split()[1]: text for text in old}
    sections[name] = section(name, open_results(folder), seconds)
    order = dict.fromkeys([*FIRST, *builtin_files("experiments")])
    parts = [INTRODUCTION, *(sections[own] for own in order if own in sections)]
    index.write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    for study in sys.argv[1:] or builtin_files("experiments"):
        remake(study)
