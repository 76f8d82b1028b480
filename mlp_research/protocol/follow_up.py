"""What is done with a model's chosen settings besides scoring them: saliency and diagnostics."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pandas as pd

from mlp_research.analysis.noise import summarise
from mlp_research.models.baselines import Constant
from mlp_research.protocol.explaining import Explain
from mlp_research.protocol.inspecting import Inspect
from mlp_research.protocol.jobs import Job, Score
from mlp_research.protocol.outcome import Outcome
from mlp_research.protocol.scheduler import Routine
from mlp_research.study.schema import Saliency

Submit = Callable[[Job], Future[Outcome]]
Tables = dict[str, pd.DataFrame]

_RUNS_A_JOB = 30


def screen(job: Score, before: Outcome, saliency: Saliency, submit: Submit) -> Routine[Tables]:
    """Score again without what is not salient, judged on the fold's training rows alone."""
    tables = yield from explain(job, saliency, submit, with_responses=False)
    judged = summarise(tables["saliency"]).dropna(subset="salient")
    if judged.empty:
        return {}
    judged = judged[judged["method"] == judged["method"].iloc[0]]
    is_kept = judged["salient"].to_numpy(bool)
    after = yield submit(replace(job, ignored=tuple(judged["feature"][~is_kept]), is_kept=False))
    rows = [
        {
            "metric": name,
            "before": np.mean(values),
            "after": np.mean(after.scores.get(name, np.nan)),
        }
        for name, values in before.scores.items()
    ]
    return {"screening": pd.DataFrame(rows), "screened": judged[["method", "feature", "salient"]]}


def score_constant(job: Score, submit: Submit) -> Routine[Tables]:
    """The constant on the fold of `job`, so that the report can say if no model beats it."""
    constant = replace(job, kind_name="constant", kind=Constant(), params={}, is_kept=False)
    outcome = yield submit(constant)
    rows = [{"metric": name, "value": np.mean(own)} for name, own in outcome.scores.items()]
    evidence = outcome.tables().get("evidence")
    tables = {"constant_scores": pd.DataFrame(rows)}
    return tables if evidence is None else tables | {"constant_evidence": evidence}


def inspect(job: Score, wanted: Sequence[str], submit: Submit) -> Routine[Tables]:
    outcome = yield submit(Inspect(*job.subject, tuple(wanted), job.n_seeds))
    return outcome.tables()


def explain(
    job: Job, saliency: Saliency, submit: Submit, with_responses: bool = True
) -> Routine[Tables]:
    """Saliency for the model and settings of `job`, on its training rows."""
    methods, runs = tuple(dict.fromkeys(saliency.methods)), np.arange(saliency.runs)
    futures = [
        submit(Explain(*job.subject, tuple(part.tolist()), methods, saliency.rows, with_responses))
        for part in np.array_split(runs, -(-len(runs) // _RUNS_A_JOB))
    ]
    parts: dict[str, list[pd.DataFrame]] = {}
    for future in futures:
        for name, table in (yield future).tables().items():
            parts.setdefault(name, []).append(table)
    return {name: pd.concat(tables) for name, tables in parts.items()}
