"""The methods paragraph's sentences on pooling, predictors, the region and probabilities."""

from collections.abc import Iterator

from mlp_research.reporting.report import Report
from mlp_research.wording import listed

from ..models import TRIAL_MEMBERS
from .predictors import predictor_names, predictor_tests
from .region import region_tests
from .stored import stored_results


def sentences(report: Report) -> Iterator[str]:
    stored = report.once(stored_results)
    if any(spec.has_reference_period for spec in stored.specs):
        yield (
            "A fixed reference period holds for the index alone: the known window and the models "
            "drew on all the training years."
        )
    if report.manifest.pools:
        yield (
            "For each scale and lead, each model that learns was fitted once to all the pooled "
            "stations, which shared their forecast origins. Each station's index was calibrated on "
            "its own record. Models that correct the window were also given the station's climate, "
            "from its training months: the normals of precipitation and PET in the months ahead "
            "and over the year, their variability, and the first two harmonics of precipitation."
        )
    models = report.manifest.study.models
    if capped := [name for name in report.manifest.networks if "max_steps" in models[name]]:
        yield (
            f"The epochs of {listed(capped)} were fewer where the rows were many, and tuning "
            f"trials trained at most {TRIAL_MEMBERS} networks of an ensemble."
        )
    if names := predictor_names(stored):
        yield f"The outside predictors were {names}, as known in the month of issue."
    if len(report.once(predictor_tests)):
        yield (
            "Each entered with its mean over three months and its products with the sine and "
            "cosine of the season. Every model that had them was fitted again without them, at the "
            "same settings."
        )
    if len(report.once(region_tests)):
        yield (
            "For tests over the region, each month's squared errors were summed over the stations, "
            "which allows for any correlation between them."
        )
    if "crps" in stored.scores:
        yield (
            "A forecast's distribution came from the model's errors on the inner folds, and was "
            "scored by the continuous ranked probability score (CRPS)."
        )
