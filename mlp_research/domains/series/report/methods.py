"""The sentences that a study of series adds to the methods."""

from collections.abc import Iterator

from mlp_research.reporting.report import Report
from mlp_research.wording import listed

from ..spec import SeriesSpec
from .stored import SeriesResults, error_metric


def sentences(report: Report) -> Iterator[str]:
    stored = SeriesResults(report.results)
    ahead = list(dict.fromkeys(map(stored.ahead, report.manifest.tasks)))
    span = listed(ahead) if len(ahead) <= 6 else f"{ahead[0]} to {ahead[-1]}"
    yield (
        f"Forecasts were for {span} ahead, with a model for each horizon. One was made "
        "from every step of the test period that had a value, without fitting again."
    )
    if stored.has_groups:
        yield "Each model but exponential smoothing learnt from all the series together."
    specs = report.manifest.study.data_specs(SeriesSpec).values()
    known = list(dict.fromkeys(name for spec in specs for name in spec.known))
    but = f", except {listed(known)}, taken as known up to the time forecast" if known else ""
    yield f"No value after a forecast's origin was used{but}."
    yield (
        "Within each training part we chose the seasons, a simple rule (a recent mean, or a "
        "seasonal mean adjusted to the latest values), and the inputs, by forward selection from "
        "lags, moving means, calendar terms and the other columns. The target's own inputs and "
        "the correction were in units of the rule's recent errors."
    )
    yield (
        f"Skill is the relative reduction in {error_metric(report.manifest.tasks[0]).label} from "
        "the best, on the test rows, of persistence, the seasonal naive forecast and the "
        "climatological mean and median. MASE [@hyndman2006] is scaled by the mean absolute "
        f"change in one step of the training part. The {stored.level} intervals take the "
        "quantiles of a model's latest held-out errors within the training part, each divided "
        "by a mean of the rule's earlier errors."
    )
