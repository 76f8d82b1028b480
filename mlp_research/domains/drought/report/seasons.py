"""Skill by the season of the month that is forecast."""

import pandas as pd

from mlp_research.reporting.exhibits import ReportTable, formatted

from .stored import CASE, DroughtResults, mean_skill

SEASONS = ["DJF", "MAM", "JJA", "SON"]  # By their months, which suits both hemispheres.


def seasons_table(stored: DroughtResults) -> ReportTable:
    forecasts = stored.every_forecast
    seasons = pd.Categorical.from_codes(forecasts["date"].dt.month % 12 // 3, SEASONS)
    skill = mean_skill(forecasts.assign(season=seasons), ["model", "season"])
    wide = skill.xs(stored.subject, level="model").unstack("season")
    wide.columns = list(wide.columns)
    caption = (
        f"The skill of {stored.subject} against the known window, averaged over stations, by the "
        "season of the month in which the index's sum ends. A season has a quarter of the months, "
        "so these are noisier than the year's. The CSV file has every model."
    )
    shown = formatted(wide.reset_index(CASE), ".1%")
    return ReportTable("seasons", "Skill by season", caption, skill.reset_index(), shown)
