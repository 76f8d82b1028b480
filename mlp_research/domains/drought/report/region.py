"""Tests over a whole region. Its stations move together, so each month counts only once."""

import pandas as pd

from mlp_research.forecasting.comparing import forecast_sides
from mlp_research.reporting.comparisons import tested
from mlp_research.reporting.exhibits import ReportTable, p_value, with_interval
from mlp_research.reporting.report import Report

from .stored import CASE, REFERENCE, DroughtResults, Losses, losses_by, pairs, stored_results
from .tables import by_rival


def tests_by_case(
    stored: DroughtResults, losses: dict[object, Losses], names: list[tuple[str, str]]
) -> pd.DataFrame:
    """A test of each pair of `names` in each case of `losses`, corrected over the cases."""
    tasks = {task.name: task for task in stored.results.manifest.tasks}
    cases = stored.tasks.assign(stations=stored.tasks.groupby("case")["task"].transform("size"))
    cases = cases[cases["case"].isin(list(losses))].drop_duplicates("case")
    compared = []
    for case in cases.itertuples():  # Each under the name of its first task.
        sides = forecast_sides(tasks[case.task], "rmse", case.lead, losses[case.case])
        compared += [(sides[a], sides[b]) for a, b in names if a in sides and b in sides]
    tests = tested(compared, "pair").astype({"task": "str"})
    tests["rival_rmse"] = [rival.scores[0] for _, rival in compared]
    return cases[["task", *CASE, "stations"]].merge(tests, on="task").drop(columns="task")


def region_tests(report: Report) -> pd.DataFrame:
    """For the scales and leads that were scored at several stations. There may be none."""
    stored = report.once(stored_results)
    cases = stored.tasks["case"]
    several, losses = set(cases[cases.duplicated()]), losses_by(stored.every_forecast, "case")
    regional = {case: of_case for case, of_case in losses.items() if case in several}
    return tests_by_case(stored, regional, pairs(report.manifest))


def region_table(report: Report) -> ReportTable:
    tests, model = report.once(region_tests), report.once(stored_results).subject
    rows = tests[tests["model"] == model]
    stars = rows["verdict"].isin(["better", "worse"]).map({True: "*", False: ""})
    shown = by_rival(rows, rows["relative_gain"].map("{:z.1%}".format) + stars)
    window = rows[rows["against"] == REFERENCE]
    # The interval is in units of RMSE, and the window's own RMSE turns it into a share.
    shares = window[["gain", "low", "high"]].div(window["rival_rmse"], axis=0)
    shown = shown.drop(columns=f"Against {REFERENCE}")
    skills = [with_interval(gain, low, high, ".1%") for gain, low, high in shares.to_numpy()]
    shown.insert(2, "Skill (95% interval)", skills)
    shown.insert(3, "p (Holm)", window["p_holm"].map(p_value).to_numpy())
    caption = (
        f"The percentage by which the RMSE of {model}, over all stations and months, is below the "
        "known window's and each other model's. Each month's squared errors are summed over the "
        "stations before a modified Diebold-Mariano test, so stations that move together count as "
        "no more evidence than they are. A star marks a difference at 5%, after Holm's correction "
        "over the rows. The CSV file has each test, and every model's against the known window."
    )
    return ReportTable("region", "Skill over the region", caption, tests, shown)
