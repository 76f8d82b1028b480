"""What a drought study's results say, in plain words."""

from collections.abc import Iterator

import pandas as pd

from mlp_research.domains.drought.stored import REFERENCE, Stored
from mlp_research.domains.drought.tables import by_case, interval_name
from mlp_research.reporting.exhibits import listed


def verdicts(stored: Stored, tests: pd.DataFrame) -> Iterator[str]:
    if not stored.contenders:
        yield "The known window is the only model, so there is nothing to compare."
        return
    model, tests = stored.contenders[0], by_case(stored, tests)
    scores = stored.scores[stored.scores["model"] == model]
    yield " ".join(_skill(model, scores, tests[tests["against"] == REFERENCE]))
    if model in stored.results.manifest.networks:
        yield _baselines(stored, model, tests[tests["model"] == model])
    yield (
        f"The {interval_name(stored)} intervals of {model} hold {scores['coverage'].mean():.1%} "
        f"of outcomes{_range(scores['coverage'], 'coverage')}."
    )


def _skill(model: str, scores: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    """`tests` are every model's against the known window."""
    own, skill = tests[tests["model"] == model], scores["skill"]
    yield (
        f"Over {_tasks(len(own))}, the RMSE of {model} is on average {abs(skill.mean()):.1%} "
        f"{'below' if skill.mean() >= 0 else 'above'} the known window's{_range(skill, 'skill')}."
    )
    by_lead = own[own["better"]].groupby("lead").size()
    leads = ""
    if len(by_lead) and own["lead"].nunique() > 1:
        leads = f" ({listed([f'{count} at lead {lead}' for lead, count in by_lead.items()])})"
    yield f"It is significantly better in {by_lead.sum()}{leads} and worse in {own['worse'].sum()}."
    if own["better"].any():
        return
    if len(wins := tests[tests["better"]]):
        yield (
            f"So it shows no skill, whereas the tests do show some for "
            f"{listed(list(wins['model'].unique()))}: at most {wins['relative_gain'].max():.2%}, "
            f"in {_tasks(wins['task'].nunique())}."
        )
    else:
        yield "So no skill is shown."


def _baselines(stored: Stored, model: str, tests: pd.DataFrame) -> str:
    """`tests` are those of `model`."""
    skill = stored.scores.groupby("model", sort=False)["skill"].mean()
    baselines = skill[~skill.index.isin(stored.results.manifest.networks)]
    baselines = baselines[baselines.index.isin(stored.contenders)].to_dict() | {REFERENCE: 0.0}
    counts = tests.groupby("against")[["better", "worse"]].sum()
    ranked = sorted(baselines, key=baselines.__getitem__, reverse=True)
    winners = [name for name in ranked if counts.at[name, "worse"] > counts.at[name, "better"]]
    rival = (winners or ranked)[0]
    start = f"A baseline wins: {rival}" if winners else f"The best baseline is {rival}, which"
    return (
        f"{start} has a mean skill of {baselines[rival]:z.2%} beside {skill[model]:z.2%} for "
        f"{model}. {model} is significantly better than it in {_tasks(counts.at[rival, 'better'])} "
        f"and worse in {counts.at[rival, 'worse']}."
    )


def _tasks(count: int) -> str:
    return "1 task" if count == 1 else f"{count} tasks"


def _range(shares: pd.Series, what: str) -> str:
    return (
        f" ({what} by task: {shares.min():z.1%} to {shares.max():z.1%})" if len(shares) > 1 else ""
    )
