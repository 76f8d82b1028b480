"""A drought report's tables of scores, tests and events."""

import re

import pandas as pd

from mlp_research.reporting.exhibits import ReportTable, formatted
from mlp_research.reporting.report import Report
from mlp_research.wording import counted

from .events import detections, drought_events
from .stored import CASE, REFERENCE, DroughtResults, stored_results

_WORST_EVENTS = 5
_METRICS = ["rmse", "mae", "r", "nse", "skill", "coverage", "interval_width", "brier", "crps"]
_FORMATS = {
    **dict.fromkeys(["skill", "skill_with", "skill_without", "coverage"], ".1%"),
    **dict.fromkeys(["hit_rate", "false_alarm_ratio", "critical_success", "peak"], ".2f"),
    **{"bin_from": ".2f", "start": "%Y-%m", "end": "%Y-%m", "severity": ".1f"},
}


def interval_name(stored: DroughtResults) -> str:
    return " or ".join(dict.fromkeys(f"{100 * spec.interval:g}%" for spec in stored.specs))


def case_name(index: str, lead: int) -> str:
    return f"{index}, lead {lead}"


def skill_table(report: Report) -> ReportTable:
    stored = report.once(stored_results)
    scores = stored.scores
    first = scores[scores["model"] == stored.models[0]]
    data = first.groupby(CASE, sort=False)[["known_window_rmse"]].mean()
    data = data.join(scores.groupby([*CASE, "model"])["skill"].mean().unstack()[stored.contenders])
    texts = data.map("{:z.1%}".format).rename(columns="Skill of {}".format)
    texts.isetitem(0, data["known_window_rmse"].map("{:.3f}".format))
    texts.columns = ["RMSE of the known window", *texts.columns[1:]]
    by_lead = {str(lead): rows.droplevel("lead").T for lead, rows in texts.groupby("lead")}
    shown = pd.concat(by_lead, names=["Lead", "Score"]).fillna("").reset_index()
    data = data.reset_index()
    caption = (
        "Skill is the percentage by which a model's RMSE is below the known window's, averaged "
        "over stations. The known window completes the months already observed with each "
        "training year's weather, so 0 is what the overlap of the sums gives for nothing."
    )
    return ReportTable("skill", "Skill against the known window", caption, data, shown)


def scores_table(stored: DroughtResults) -> ReportTable:
    by_model = stored.scores.groupby([*CASE, "model"], sort=False)
    data = by_model[_metrics(stored)].mean().reset_index()
    caption = (
        "Means over stations. R and NSE are high at long scales for any model, because "
        "consecutive sums share all but one month: they are no evidence of skill. Coverage and "
        f"width are those of the {interval_name(stored)} intervals, and the Brier score is for "
        "the probability of moderate drought or worse."
    )
    if "crps" in data:
        caption += " CRPS scores the whole distribution in the index's units, and lower is better."
    return ReportTable("scores", "Scores", caption, data, shown_table(data), 18)


def stations_table(stored: DroughtResults) -> ReportTable:
    data = stored.scores[["station", *CASE, "model", *_metrics(stored)]]
    shown = shown_table(data[data["model"] == stored.subject].drop(columns="model"))
    caption = f"The scores of {stored.subject}. The CSV file has every model."
    return ReportTable("stations", "Scores by station", caption, data, shown)


def _metrics(stored: DroughtResults) -> list[str]:
    """An older run has no CRPS."""
    return [name for name in _METRICS if name in stored.scores]


def by_case(stored: DroughtResults, tests: pd.DataFrame) -> pd.DataFrame:
    clear = {name: tests["verdict"] == name for name in ("better", "worse")}
    return stored.tasks.merge(tests.assign(**clear))


def by_rival(tests: pd.DataFrame, cells: pd.Series) -> pd.DataFrame:
    """A row for each case and a column for each rival, from a text for each of `tests`."""
    rows: dict[tuple[str, int], dict[str, str]] = {}
    for (index, lead, rival), cell in zip(tests[[*CASE, "against"]].to_numpy(), cells, strict=True):
        row = rows.setdefault((index, lead), {"Index": index, "Lead": str(lead)})
        row[f"Against {rival}"] = cell
    return pd.DataFrame(rows.values()).fillna("")


def tests_table(report: Report) -> ReportTable:
    stored = report.once(stored_results)
    tests = by_case(stored, report.tests)
    groups = tests[tests["model"] == stored.subject].groupby([*CASE, "against"], sort=False)
    counts = groups.agg({"relative_gain": "mean", "better": "sum", "worse": "sum"})
    cells = [f"{gain:z.1%} ({better}, {worse})" for gain, better, worse in counts.itertuples(False)]
    caption = (
        f"The percentage by which the RMSE of {stored.subject} is below each rival's, averaged "
        f"over {counted(stored.tasks['station'].nunique(), 'station')}. In brackets are those at "
        "which it is better and worse at 5%, by a modified Diebold-Mariano test of squared errors "
        "and Holm's correction over all the tasks of a pair of models. The CSV file has each test "
        "with its interval, and every model's against the known window."
    )
    data = tests.drop(columns=["target", "case", "better", "worse"])
    shown = by_rival(counts.reset_index(), pd.Series(cells))
    return ReportTable("comparisons", "Diebold-Mariano tests by station", caption, data, shown)


def detections_table(stored: DroughtResults) -> ReportTable:
    data = detections(stored.forecasts, [*CASE, "model"])
    data = data.sort_values(CASE, kind="stable")
    # The longest scale first: at the shortest, hardly any forecast is bold enough to be a warning.
    rows = data[data["model"].isin([stored.subject, REFERENCE])]
    shown = shown_table(rows.sort_values("index", ascending=False, kind="stable"))
    caption = (
        "Months over all stations in each class or worse: moderate from -1, severe from -1.5 and "
        "extreme from -2. A warning is a forecast value in the class. The false alarm ratio is "
        "the share of warnings that were wrong. The CSV file has every model."
    )
    title = "Hits and false alarms"
    return ReportTable("drought_classes", title, caption, data, shown, 18)


def events_table(stored: DroughtResults) -> ReportTable:
    events = {key: drought_events(series) for key, series in stored.series.items()}
    data = pd.concat(events, names=["station", "index", ""]).reset_index(["station", "index"])
    longest = data[data["index"] == stored.tasks["target"].iloc[-1]]
    worst = longest.sort_values("severity", ascending=False).groupby("station").head(_WORST_EVENTS)
    shown = shown_table(worst.sort_values("station", kind="stable"))
    caption = (
        "An event is a run of months below 0 that reaches -1, and its severity is the sum of "
        f"their deficits. Shown are each station's {_WORST_EVENTS} worst at the longest scale; "
        f"the CSV file has all. {calibration_words(stored)}"
    )
    return ReportTable("drought_events", "Drought events", caption, data, shown, has_scores=False)


def calibration_words(stored: DroughtResults) -> str:
    """About `DroughtResults.series`."""
    if not stored.results.manifest.study.final_models:
        return "With no final model, only the tested months are covered."
    period = reference_period(stored, "the whole record")
    return f"Here the index is calibrated on {period}, as for the final model."


def reference_period(stored: DroughtResults, usual: str) -> str:
    """What the index is calibrated on: the `usual` months, unless the study fixes its years."""

    def words(first: int | None, last: int | None) -> str:
        if last is None:
            return usual if first is None else f"{usual} from {first}"
        return f"the years until {last}" if first is None else f"{first} to {last}"

    periods = (words(spec.calibrate_from, spec.calibrate_until) for spec in stored.specs)
    return " or ".join(dict.fromkeys(periods))


def shown_table(data: pd.DataFrame) -> pd.DataFrame:
    words = {name: name.replace("_", " ").capitalize() for name in data} | {"p_holm": "p (Holm)"}
    acronyms = re.compile("Rmse|Mae|Nse|Crps")
    headings = {name: acronyms.sub(lambda m: m[0].upper(), words[name]) for name in data}
    return formatted(data, formats=_FORMATS, headings=headings)
