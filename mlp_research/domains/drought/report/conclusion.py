"""What a drought study's results say, in plain words."""

from collections.abc import Iterator

import pandas as pd

from mlp_research.reporting.conclusion import over_tasks
from mlp_research.reporting.report import Report
from mlp_research.wording import counted, listed

from .predictors import predictor_names, predictor_tests
from .region import region_tests
from .stored import REFERENCE, stored_results
from .tables import by_case, interval_name


def conclusion(report: Report) -> Iterator[str]:
    stored = report.once(stored_results)
    if not stored.contenders:
        yield "The known window is the only model, so there is nothing to compare."
        return
    model, tests, region = stored.subject, by_case(stored, report.tests), report.once(region_tests)
    scores, region = (rows[rows["model"] == model] for rows in (stored.scores, region))
    of_window = region[region["against"] == REFERENCE]
    has_skill = bool((of_window["verdict"] == "better").any())
    yield " ".join(_skill(model, scores, tests[tests["against"] == REFERENCE], has_skill))
    if len(region):
        yield " ".join(_over_the_region(model, region, report.manifest.networks))
    if scores["lead"].nunique() > 1:
        for lead, rows in scores.groupby("lead"):
            yield _one_lead(lead, rows, of_window[of_window["lead"] == lead])
    if model in report.manifest.networks:
        text = over_tasks(report.manifest, model, tests[tests["model"] == model])
        yield f"Station by station: {text[0].lower()}{text[1:]}" if len(region) else text
    if len(worth := report.once(predictor_tests)):
        yield _predictors(predictor_names(stored), worth, model)
    yield (
        f"The {interval_name(stored)} intervals of {model} hold {scores['coverage'].mean():.1%} "
        f"of outcomes{_range(scores['coverage'], 'coverage')}."
    )


def _skill(
    model: str, scores: pd.DataFrame, tests: pd.DataFrame, has_regional_skill: bool
) -> Iterator[str]:
    """`tests` are every model's against the known window."""
    of_model, skill = tests[tests["model"] == model], scores["skill"]
    yield (
        f"Over {counted(len(of_model), 'task')}, the RMSE of {model} is on average "
        f"{abs(skill.mean()):.1%} "
        f"{'below' if skill.mean() >= 0 else 'above'} the known window's{_range(skill, 'skill')}."
    )
    by_lead = of_model[of_model["better"]].groupby("lead").size()
    leads = ""
    if len(by_lead) and of_model["lead"].nunique() > 1:
        leads = f" ({listed([f'{count} at lead {lead}' for lead, count in by_lead.items()])})"
    n_worse = of_model["worse"].sum()
    yield f"It is significantly better in {by_lead.sum()}{leads} and worse in {n_worse}."
    if of_model["better"].any() or has_regional_skill:
        return
    if len(wins := tests[tests["better"]]):
        yield (
            f"So it shows no skill, whereas the tests do show some for "
            f"{listed(list(wins['model'].unique()))}: at most {wins['relative_gain'].max():.2%}, "
            f"in {counted(wins['task'].nunique(), 'task')}."
        )
    else:
        yield "So no skill is shown."


def _over_the_region(model: str, tests: pd.DataFrame, networks: list[str]) -> Iterator[str]:
    """`tests` are those of `model`."""
    of_window = tests[tests["against"] == REFERENCE]
    yield (
        f"Over the region, allowing for its {of_window['stations'].max():,} stations moving "
        f"together, {model} is {_verdicts(of_window, 'the known window')}."
    )
    baselines = tests[~tests["against"].isin([REFERENCE, *networks])]
    if baselines.empty:
        return
    gains = baselines.groupby("against")["relative_gain"].mean()
    best, gain = gains.idxmin(), gains.min()
    yield (
        f"Its RMSE is {abs(gain):.1%} {'below' if gain >= 0 else 'above'} that of the best other "
        f"baseline, {best}, and it is {_verdicts(baselines[baselines['against'] == best], best)}."
    )
    winners = baselines.loc[baselines["verdict"] == "worse", "against"].unique()
    if others := [name for name in winners if name != best]:
        yield f"At some scale or lead it is significantly worse than {listed(others)}."


def _verdicts(tests: pd.DataFrame, rival: str) -> str:
    """Follows "it is". `tests` has a row for each case."""
    n_better, n_worse = ((tests["verdict"] == name).sum() for name in ("better", "worse"))
    if not n_better and not n_worse:
        return f"not significantly different from {rival}"
    if len(tests) == 1:
        return f"significantly {tests['verdict'].iloc[0]} than {rival}"
    return (
        f"significantly better than {rival} in {n_better} of {len(tests)} pairs of scale and "
        f"lead, and worse in {n_worse}"
    )


def _one_lead(lead: int, scores: pd.DataFrame, region: pd.DataFrame) -> str:
    """`region` has that lead's tests against the known window, if there are several stations."""
    text = f"Lead {lead}: the mean skill is {scores['skill'].mean():z.1%}"
    if region.empty:
        return f"{text}."
    found = []
    for verdict in ("better", "worse"):
        if names := list(region.loc[region["verdict"] == verdict, "index"]):
            which = "every scale" if len(names) == len(region) > 1 else listed(names)
            found.append(f"significantly {verdict} than the known window for {which}")
    return f"{text}, which over the region is {'; '.join(found) or 'not significant'}."


def _predictors(names: str, tests: pd.DataFrame, subject: str) -> str:
    """About the subject, or about the first learner if the subject has no use for predictors."""
    model = subject if subject in set(tests["model"]) else tests["model"].iloc[0]
    rows = tests[tests["model"] == model]
    return (
        f"With {names}, the mean skill of {model} is {rows['skill_with'].mean():z.1%}, and "
        f"without, {rows['skill_without'].mean():z.1%}. It is "
        f"{_verdicts(rows, 'the fit without')}."
    )


def _range(shares: pd.Series, what: str) -> str:
    return (
        f" ({what} by task: {shares.min():z.1%} to {shares.max():z.1%})" if len(shares) > 1 else ""
    )
