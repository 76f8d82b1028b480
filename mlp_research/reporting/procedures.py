"""The methods paragraph's sentences on tuning, testing and saliency, from what a run really did."""

import re
from collections.abc import Iterator

import pandas as pd

from mlp_research.analysis.blending import N_STEPS
from mlp_research.analysis.intervals import N_RESAMPLES
from mlp_research.data.splits import N_BAGS
from mlp_research.reporting.class_tables import event_tasks, has_one_test_set
from mlp_research.reporting.comparisons import FAMILIES
from mlp_research.reporting.report import Report
from mlp_research.store.results import PLACE, Results
from mlp_research.study.schema import N_STARTUP_TRIALS
from mlp_research.wording import listed

_TESTS = {
    "corrected_t": "Nadeau and Bengio's corrected t test over the folds [@nadeau2003]",
    "diebold_mariano": (
        "a modified Diebold-Mariano test [@diebold1995], which for n steps at horizon h takes a "
        "Newey-West variance [@newey1987] over ceil(n^(1/3)) + 2(h - 1) lags, and computes the "
        "small-sample factor of Harvey, Leybourne and Newbold [@harvey1997] for that number of "
        "lags instead of for h"
    ),
    "mcnemar": "McNemar's exact test [@mcnemar1947]",
    "delong": "DeLong's test [@delong1988]",
    "bootstrap": (
        "a t test with G - 1 degrees of freedom, whose standard error is the standard deviation of "
        f"the difference over {N_RESAMPLES} paired resamples of the test set's G independent "
        "units, multiplied by G / (G - 1)"
    ),
}
_SALIENCY = {
    "permutation": "permutation importance [@fisher2019]",
    "ruck": "the mean absolute derivative of the output [@ruck1990]",
    "ruck by differences": (
        "our adaptation of Ruck's saliency [@ruck1990], in which the derivative gives way to the "
        "root mean square change of the output when a feature takes another row's value, divided "
        "by the square root of 2"
    ),
    "integrated_gradients": "integrated gradients [@sundararajan2017]",
    "tarr": "Tarr's sum of squared weights [@belue1995]",
    "snr": "the signal-to-noise ratio [@bauer2000], taken against each feature's shuffled copy",
    "garson": "Garson's shares of the weights [@garson1991]",
    "olden": "Olden's connection weights [@olden2004]",
}


def tuning(results: Results) -> Iterator[str]:
    counts = results.fits.groupby("model", sort=False)["trials"].max()
    counts = counts.drop(results.manifest.imported)
    is_bagged = counts.index.isin(results.manifest.bagged)
    if is_bagged.any():
        yield from _blending(results, counts[is_bagged])
    if not counts.any():
        yield f"No setting was tuned{' here' if results.manifest.imported else ''}."
    elif counts[~is_bagged].any():
        yield from _search(results, counts[~is_bagged])
    if counts.any() and (untuned := list(counts.index[counts == 0])):
        yield f"Nothing was tuned for {listed(untuned)}."


def _blending(results: Results, counts: pd.Series) -> Iterator[str]:
    manifest = results.manifest
    yield (
        f"Each setting of {listed(list(counts.index))} was bagged: it was fitted on each of up to "
        f"{N_BAGS} folds of the training part, which were made as the outer ones were."
    )
    if len(several := counts[counts > 1]):
        budgets = listed([f"{n} for {name}" for name, n in several.items()])
        is_absolute = all(task.tuned_metric.is_absolute for task in manifest.tasks)
        loss = "absolute error" if is_absolute else "squared error or log loss"
        yield (
            f"The settings ({budgets}) were first any that are listed in advance, and then came "
            f"from Optuna {manifest.versions['optuna']} [@akiba2019]. Their predictions were "
            f"averaged, with weights from {N_STEPS} steps of greedy selection [@caruana2004] by "
            f"the {loss} out of fold."
        )
    if any(task.classes for task in manifest.tasks):
        yield "Their class probabilities were calibrated out of fold by a temperature [@guo2017]."


def _search(results: Results, counts: pd.Series) -> Iterator[str]:
    manifest, settings = results.manifest, results.manifest.study.tuning
    trials = results.trials[results.trials["model"].isin(counts.index)]
    budgets = [
        f"{n} for {listed(list(models.index))}" for n, models in counts[counts > 0].groupby(counts)
    ]
    labels = dict.fromkeys(task.tuned_metric.label for task in manifest.tasks)
    metrics = listed([re.sub("^[A-Z](?=[a-z])", lambda m: m[0].lower(), label) for label in labels])
    yield (
        f"Within each training part, settings were chosen by {metrics} on up to "
        f"{settings.folds} inner folds, in Optuna {manifest.versions['optuna']} [@akiba2019] "
        f"(trials: {'; '.join(budgets)})."
    )
    yield _sampling(trials, settings.sampler, settings.round_size)
    if n_pruned := (trials["state"] == "pruned").sum():
        yield (
            f"A {settings.pruner} pruner stopped {n_pruned:,} of all {len(trials):,} trials early."
        )
    yield "The best setting was then refitted on that whole part."


def _sampling(trials: pd.DataFrame, sampler: str, round_size: int) -> str:
    if sampler == "grid":
        return "The trials were points of a grid."
    start = "The first trial of each search took the default settings"
    if not trials["trial"].any():
        return f"{start}, and there was no other."
    n_proposed = _n_proposed(trials, round_size) if sampler == "tpe" else 0
    if not n_proposed:
        return f"{start}, and the others were drawn at random."
    return (
        f"{start}, and the next were drawn at random. Once {N_STARTUP_TRIALS} had ended, the "
        f"tree-structured Parzen estimator [@bergstra2011] proposed the rest ({n_proposed:,} of "
        f"all {len(trials):,})."
    )


def _n_proposed(trials: pd.DataFrame, round_size: int) -> int:
    """The trials of those rounds that began with enough ended trials for TPE to learn from."""
    keys = [*(trials[key] for key in PLACE), trials["trial"] // round_size]
    rounds = (trials["state"] != "failed").groupby(keys, dropna=False).agg(["sum", "size"])
    n_before = rounds["sum"].groupby(level=PLACE, dropna=False).cumsum() - rounds["sum"]
    return int(rounds["size"][n_before >= N_STARTUP_TRIALS].sum())


def scoring(report: Report) -> Iterator[str]:
    manifest, scored = report.manifest, report.results.fits.dropna(subset="fold")
    if (n_seeds := manifest.study.seeds) > 1:
        yield f"Each score is the mean of {n_seeds} trainings with different seeds."
    scored = scored[scored["task"].isin([task.name for task in manifest.tasks if task.test])]
    kinds = []
    if scored.duplicated(["task", "model"]).any():
        kinds.append("Nadeau and Bengio's [@nadeau2003]")
    if scored["low"].notna().any():
        kinds.append(f"percentiles of {N_RESAMPLES} bootstrap resamples")
    if kinds:
        yield f"The 95% intervals of scores are {', or on a single test set '.join(kinds)}."
    if len(tests := report.tests.dropna(subset="p")):
        named = ", or by ".join(_TESTS[name] for name in tests["test"].unique())
        yield f"Models were compared by {named}."
        if (tests["statistic"].isna() & (tests["gain"] != 0)).any():
            yield "Where a difference did not vary at all, a sign test took its place."
        family = FAMILIES[report.testing.family]
        yield f"Significance is at 5%, after Holm's correction [@holm1979] over {family}."


def calibrating(report: Report) -> Iterator[str]:
    """On intervals, thresholds and the further measures, as far as the tasks have them."""
    tasks, events = report.manifest.tasks, event_tasks(report)
    if any(metric.name == "kge" for task in tasks for metric in task.metrics):
        yield (
            "Further scores include the efficiencies of Nash and Sutcliffe [@nash1970] and of "
            "Kling and Gupta [@gupta2009]."
        )
    if levels := list(dict.fromkeys(f"{100 * t.interval:g}%" for t in tasks if t.interval)):
        yield (
            f"The {listed(levels)} prediction intervals are conformal [@lei2018]. They take the "
            "quantiles of the errors out of fold within each training part, each divided by the "
            "size that a ridge regression on the prediction and the features expected of it."
        )
    for how in dict.fromkeys(task.threshold for task in events if task.threshold):
        yield f"The threshold for flagging a row was {how}."
    if events:
        yield (
            "On the test rows of all folds together, calibration was measured by the intercept "
            "and slope of logistic regressions on the logit of the risk [@cox1958], and usefulness "
            "by decision curves [@vickers2006]."
        )
    if any(task.threshold for task in events):
        yield (
            "Sensitivity, specificity and predictive values have Wilson's intervals [@wilson1927], "
            "on an effective number of rows where those are weighted, grouped or repeated."
        )
    if any(has_one_test_set(report, task) for task in events):
        yield "On a single test set, the ROC AUC has DeLong's variance [@delong1988]."


def shap(results: Results) -> Iterator[str]:
    if len(values := results.details("shap")):
        n_rows, n_background = (
            table.groupby(["task", "model"])["row"].nunique().max()
            for table in (values, results.details("shap_background"))
        )
        yield (
            f"The predictions of {listed(list(values['model'].unique()))} for {n_rows:,} rows were "
            f"explained by SHAP values [@lundberg2017] against {n_background:,} training rows, "
            "estimated from random orders of the features and their reverses. The rows were test "
            "rows, except for a final model that was fitted on all rows."
        )


def saliency(results: Results) -> Iterator[str]:
    trainings = results.details("saliency")
    if trainings.empty or (defined := trainings.dropna(subset="value")).empty:
        return
    models: dict[tuple[str, ...], list[str]] = {}
    for model, rows in defined.groupby("model", sort=False):
        models.setdefault(tuple(saliency_forms(rows).unique()), []).append(model)
    for forms, names in models.items():
        yield (
            f"The saliency of each feature to {listed(names)} was measured over "
            f"{defined['run'].nunique()} trainings of one network on fresh splits, by "
            f"{'; and by '.join(_SALIENCY[form] for form in forms)}."
        )
    if blends := [name for name in defined["model"].unique() if name in results.manifest.bagged]:
        yield (
            f"For {listed(blends)}, those networks took its members' settings in proportion to "
            "their weights, without target codes, pairs of numbers or a transformed target."
        )
    if defined["noise"].notna().any():
        yield (
            "By a test of our own, each network was also given a shuffled copy of every feature, "
            "and a feature counts as salient if its mean exceeds the one-sided 99% prediction "
            "limit of its copy."
        )


def saliency_forms(trainings: pd.DataFrame) -> pd.Series:
    """Each row's method, and its form. Release 0.1 had no other form of Ruck's than the first."""
    by_differences = trainings.get("by_differences", pd.Series(False, trainings.index))
    return trainings["method"].mask(by_differences, "ruck by differences")
