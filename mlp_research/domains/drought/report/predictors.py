"""What the outside predictors are worth: each learner's skill with and without them."""

import pandas as pd

from mlp_research.reporting.exhibits import ReportTable, p_value
from mlp_research.reporting.report import Report
from mlp_research.wording import listed

from .region import tests_by_case
from .stored import CASE, DroughtResults, losses_by, mean_skill, stored_results
from .tables import shown_table


def predictor_names(stored: DroughtResults) -> str:
    return listed(list(dict.fromkeys(name for spec in stored.specs for name in spec.predictors)))


def predictor_tests(report: Report) -> pd.DataFrame:
    """A row for each case and each model that was also fitted without the predictors, if any."""
    stored, ablated = report.once(stored_results), report.results.details("ablated")
    if ablated.empty:
        return ablated
    without = stored.labelled(ablated)
    losses, others = (losses_by(rows, "case") for rows in (stored.every_forecast, without))
    models = [name for name in stored.models if name in set(without["model"].unique())]
    # No model's name has a colon.
    for case, of_case in others.items():
        losses[case] |= {f"{name}: without": loss for name, loss in of_case.items()}
    tests = tests_by_case(stored, losses, [(name, f"{name}: without") for name in models])
    # As the stored skill is, this is a mean over the folds and the seeds.
    by_fit = mean_skill(without, ["model", "fold", *(["seed"] if "seed" in without else [])])
    keys = [*CASE, "model"]
    skill = stored.scores.groupby(keys)["skill"].mean().rename("skill_with").reset_index()
    skill = skill.merge(by_fit.groupby(keys).mean().rename("skill_without").reset_index())
    tests = tests.merge(skill, on=keys)
    return tests[[*keys, "skill_with", "skill_without", "statistic", "p", "p_holm", "verdict"]]


def predictors_table(report: Report) -> ReportTable:
    data, names = report.once(predictor_tests), predictor_names(report.once(stored_results))
    texts = data.drop(columns=["statistic", "p"]).assign(p_holm=data["p_holm"].map(p_value))
    caption = (
        f"Mean skill over the stations with and without {names}. "
        "The fit without has the same rows and seeds, and the settings that were chosen with them. "
        "The verdict is on having them, at 5%, by a modified Diebold-Mariano test of each month's "
        "squared errors summed over the stations, and Holm's correction over a model's rows."
    )
    title = "Skill with and without the predictors"
    return ReportTable("predictors", title, caption, data, shown_table(texts))
