"""The tables of a report on series."""

from collections.abc import Iterator, Mapping

import pandas as pd

from mlp_research.analysis.metrics import Predictions
from mlp_research.analysis.regression import KGE, NSE
from mlp_research.reporting.comparisons import comparisons_table
from mlp_research.reporting.exhibits import ReportTable, formatted, rounded
from mlp_research.reporting.report import Report
from mlp_research.wording import listed

from ..design import NAIVE
from .stored import SeriesResults, best_naive, error, error_metric, skill

_SCORES = ["mase", "mae", "rmse", "nse", "kge", "pbias"]
_HEADINGS = {name: name.upper() for name in _SCORES} | {"pbias": "Bias (%)"}


def skill_table(report: Report) -> ReportTable:
    stored, rows = SeriesResults(report.results), []
    for task in report.manifest.tasks:
        naive = stored.best_naive(task)
        facts = {"best_naive": NAIVE[naive], "naive_error": error(task, stored.rows(task), naive)}
        skills = {f"skill_{model}": stored.skill(task, model) for model in stored.contenders}
        rows.append(stored.place(task) | facts | skills)
    label = error_metric(report.manifest.tasks[0]).label
    names = {f"skill_{model}": model for model in stored.contenders}
    headings = names | {"best_naive": "Best naive", "naive_error": f"Its {label}"}
    data = pd.DataFrame(rows)
    shown = _shown(data, dict.fromkeys(names, ".1%") | {"naive_error": "#.3g"}, headings)
    caption = (
        f"Skill is the percentage by which a model's {label} is below that of the best naive "
        f"forecast, over all test rows. The naive ones are {listed(list(NAIVE.values()))}. "
        "Horizons are in steps."
    )
    return ReportTable("skill", "Skill by horizon", caption, data, shown)


def tests_table(report: Report) -> ReportTable:
    stored, table = SeriesResults(report.results), comparisons_table(report.tests)
    is_shown = report.tests["model"] == stored.subject
    shown = table.shown[is_shown].drop(columns="Model", errors="ignore")
    caption = (
        f"The gain is by how much the {error_metric(report.manifest.tasks[0]).label} of "
        f"{stored.subject} is below its rival's, over all test rows. Tested by a modified "
        "Diebold-Mariano test, in which all the series at one time are one observation. The "
        "verdict is at 5% after Holm's correction over the tasks of a pair; the intervals are not "
        "corrected. Unclear does not mean equal. The CSV file also tests each other model against "
        "the best naive forecast."
    )
    return ReportTable("comparisons", "Diebold-Mariano tests", caption, report.tests, shown, 16)


def scores_table(report: Report) -> ReportTable:
    stored = SeriesResults(report.results)
    places = pd.DataFrame(map(stored.place, report.manifest.tasks))
    data = places.merge(report.board[["task", "model", *_SCORES]])
    texts = data.copy()
    for name in ("mae", "rmse"):
        usual = data.groupby("task")[name].transform("min") / 10
        texts[name] = list(map(rounded, data[name], usual))
    caption = (
        "Means over the test periods, best first. MASE is the MAE over the mean change in one "
        "step of the training part. A series that moves slowly gives even persistence a high NSE "
        "and KGE, so they are no evidence of skill. KGE and the bias suit only a target that is "
        "well above 0."
    )
    if not error_metric(report.manifest.tasks[0]).is_root:
        caption += (
            " A model that is tuned for the absolute error forecasts the median, so on a skewed "
            "series its bias is negative."
        )
    if stored.has_groups:
        caption += " NSE, KGE and the bias are means over the series."
    return ReportTable("scores", "Scores", caption, data, _shown(texts, {"pbias": ".1f"}), 24)


def intervals_table(stored: SeriesResults) -> ReportTable:
    rows = []
    for task in stored.manifest.tasks:
        for model in stored.manifest.models:
            found = stored.rows(task, model)
            facts = {"coverage": coverage(found), "width": (found["high"] - found["low"]).mean()}
            below = {"below": (found["observed"] < found["low"]).mean()}
            above = {"above": (found["observed"] > found["high"]).mean()}
            rows.append(stored.place(task) | {"model": model} | facts | below | above)
    data = pd.DataFrame(rows)
    texts = data[data["model"] == stored.subject].drop(columns="model")
    texts["width"] = [rounded(width, width / 10) for width in texts["width"]]
    shown = _shown(
        texts, dict.fromkeys(["coverage", "below", "above"], ".1%"), {"width": "Mean width"}
    )
    caption = (
        f"The shares of test values that lie inside, below and above the {stored.level} "
        f"intervals of {stored.subject}. The CSV file has every model."
    )
    return ReportTable("intervals", "Intervals by horizon", caption, data, shown)


def coverage(rows: pd.DataFrame) -> float:
    return float(rows["observed"].between(rows["low"], rows["high"]).mean())


def series_table(stored: SeriesResults) -> Iterator[ReportTable]:
    if not stored.has_groups:
        return
    found = []
    for task in stored.manifest.tasks:
        place = stored.place(task)
        for name, rows in stored.rows(task).groupby("series", observed=True):
            p = Predictions(rows["observed"].to_numpy(), rows["predicted"].to_numpy())
            naive, mase = (
                best_naive(task, rows),
                (abs(p.predicted - p.observed) / rows["scale"]).mean(),
            )
            found.append(
                place
                | {"series": name, "rows": rows["row"].nunique(), "best_naive": NAIVE[naive]}
                | {"skill": skill(task, rows, naive), "mase": mase, "nse": NSE.compute(p)}
                | {"kge": KGE.compute(p), "coverage": coverage(rows)}
            )
    data = pd.DataFrame(found)
    shown = _shown(data, {"skill": ".1%", "coverage": ".1%"}, {"best_naive": "Best naive"})
    caption = f"The scores of {stored.subject}, with each series' own best naive forecast."
    yield ReportTable("series", "Scores by series", caption, data, shown, 12)


def inputs_table(stored: SeriesResults) -> ReportTable:
    places = pd.DataFrame(map(stored.place, stored.manifest.tasks))
    data = places.merge(stored.inputs[["task", "tested_from", "rule", "season", "source", "input"]])
    words = data["input"].str.replace(r"(?s).*\[(.*)\]", r"\1", regex=True)
    keys = [data[name] for name in ("task", "target", "horizon", "tested_from", "rule", "source")]
    texts = words.groupby(keys, sort=False).agg("; ".join).reset_index()
    texts["rule"] = texts["rule"].mask(texts.duplicated(["task", "tested_from"]), "")
    headings = {"rule": "Rule that is corrected", "source": "From", "input": "Inputs"}
    caption = (
        "What was chosen on the training part before the first test period. Each later period and "
        "the final model choose again. Lag 0 is the forecast's origin, and lengths are in steps."
    )
    shown = _shown(texts.drop(columns="tested_from"), {}, headings)
    return ReportTable("inputs", "Inputs", caption, data, shown, has_scores=False)


def _shown(
    data: pd.DataFrame, formats: Mapping[str, str], headings: Mapping[str, str] = {}
) -> pd.DataFrame:
    hidden = ["task", "target"] if data["target"].nunique() == 1 else ["task"]
    return formatted(data.drop(columns=hidden), formats=formats, headings={**_HEADINGS, **headings})
