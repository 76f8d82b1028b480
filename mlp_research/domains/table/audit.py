"""What would make a table's scores wrong, looked for before any training.

The audit only reports. Nothing that it measures reaches a model.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from mlp_research.analysis.metrics import Array
from mlp_research.data.columns import DATE_PARTS, date_column
from mlp_research.data.dataset import Dataset
from mlp_research.data.shift import Shift
from mlp_research.data.splits import Fold, Splitter, identical_rows
from mlp_research.wording import first_few

from .splitting import MIN_DISTINCT

_MAX_CELLS = 2**21  # That a search over all the columns looks at.
_MAX_NEIGHBOURS = 40  # Columns.
_MIN_ROWS = 20
_N_PERIODS = 10
_NEARLY_ALL = 0.995
_NEARLY_ONE = 0.999
_RESEMBLANCE = 0.3
_MANY_GROUPS = 20
_LEAST_OF_A_CLASS = 10
_MAX_NAMED = 8
_SHIFTED_SHARE = 0.1
_WORDS = r"(?i)(.*[\W_])?({})s?([\W_].*|id|no|\d*)"
_GROUP_NAME = (
    _WORDS.format(
        "id|group|patient|subject|participant|person|user|customer|household|student|school|site|"
        "station|well|farm|field|plot|catchment|basin|hospital|device|session|batch|cluster"
    )
    + r"|(?-i:.*[a-z](Id|ID))"
)
_TIME_NAME = _WORDS.format("year|yr|date|time|timestamp|day|week|month")


def repeated_rows(features: pd.DataFrame, folds: list[Fold]) -> Iterator[str]:
    twins = identical_rows(features)
    # With few distinct rows, repeats are the design itself.
    if not MIN_DISTINCT <= twins.max() + 1 < len(twins):
        return
    first = [fold for fold in folds if fold.repeat == 0]
    n_seen = sum(np.isin(twins[fold.test], twins[fold.train]).sum() for fold in first)
    if n_seen:
        yield (
            f"Duplicates across folds: {n_seen:,} of {sum(len(f.test) for f in first):,} scored "
            "rows have identical features to a row that was trained on, which flatters models "
            "that memorise. The split was run as written. Remove the repeats, or set "
            "split.group_duplicates = true where the method takes it."
        )


def rare_classes(splitter: Splitter, folds: list[Fold], labels: Sequence[str]) -> Iterator[str]:
    """Classes with too few scored rows to judge a model by, or with none in some fold."""
    if not labels:
        return
    counts = splitter.class_counts(folds)
    totals = counts[[fold.repeat == 0 for fold in folds]].sum(axis=0)

    def named(is_chosen: Array) -> str:
        names = [f"{labels[i]!r} ({totals[i]:,})" for i in np.flatnonzero(is_chosen).tolist()]
        return first_few(names, _MAX_NAMED)

    if (is_rare := totals < _LEAST_OF_A_CLASS).any():
        yield (
            f"A class is too rare to judge a model by, with under {_LEAST_OF_A_CLASS} scored rows: "
            f"{named(is_rare)}. Add data or merge classes."
        )
    if not totals.all():
        yield (
            "Balanced accuracy and other means over the classes are left empty, since a class has "
            f"no scored row: {named(totals == 0)}."
        )
    elif not counts.all():
        yield (
            f"Some folds lack a class: {named(counts.min(axis=0) == 0)}. Balanced accuracy and "
            "other means over the classes pool it over the folds, and get no interval or test."
        )


def shifted(key: str, shifts: Iterable[Shift]) -> Iterator[str]:
    """How the file that `key` names is unlike the training rows, in more than a few of its own."""
    for shift in (shift for shift in shifts if shift.rows.mean() >= _SHIFTED_SHARE):
        yield (
            f"The rows of {key} are unlike those trained on: in {shift.rows.sum():,} of "
            f"{len(shift.rows):,}, {shift.name!r} {shift.what}. Check that both files give it in "
            "the same way."
        )


def target_copies(data: Dataset, dates: list[str]) -> Iterator[str]:
    """Features from which the target can be read off alone."""
    rows = np.random.default_rng(0).permutation(len(data.target))
    rows = rows[: max(2000, min(20_000, _MAX_CELLS // data.features.shape[1]))]
    parts = {date_column(name, part) for name in dates for part in DATE_PARTS}
    for name, column in data.features.items():
        values, target = column.iloc[rows], data.target[rows]
        is_known = values.notna().to_numpy()
        if name in parts or is_known.sum() < max(_MIN_ROWS, len(rows) / 4):
            continue
        if how := _gives_away(values[is_known], target[is_known], data.n_classes):
            yield (
                f"The feature {name!r} may be a copy of the target, and so a leak: {how}. If it "
                "is not known at the time of prediction, add it to data.drop."
            )


def ignored_time(
    data: Dataset, splitter: Splitter, dates: list[str], aside: pd.DataFrame
) -> Iterator[str]:
    """A date or a year along which the target drifts, or else an order in the rows."""
    if splitter.spec.method == "time" or splitter.fixed_test is not None:
        return
    numbers = data.features.select_dtypes("number")
    times = {name: numbers[date_column(name, "days")] for name in dates}
    times |= dict(aside.select_dtypes("datetime").items())
    for name, column in numbers.items():
        # A duration in days has a name like a time's, but a file is rarely sorted by it.
        is_named = "[" not in name and re.fullmatch(_TIME_NAME, name)
        if is_named and (column.is_monotonic_increasing or name.lower() in {"year", "yr"}):
            times[name] = column
    ranks, found = _as_number(data), False
    for name, column in times.items():
        known = np.random.default_rng(0).permutation(np.flatnonzero(column.notna()))
        order = known[np.argsort(column.to_numpy()[known], kind="stable")]
        periods = pd.factorize(np.ceil(_N_PERIODS * column.iloc[order].rank(pct=True)))[0]
        drift = _intraclass(ranks[order], periods) if len(order) >= _MIN_ROWS else 0
        # Any other method may well keep a period together.
        if drift < 0.03 or splitter.spec.method not in {"kfold", "holdout"}:
            drift = 0
        if r := max(drift, _serial(ranks[order], splitter.units[order], 0.1)):
            found = True
            yield (
                f"The split ignores time: rows that are close in {name!r} have like targets "
                f"(correlation {r:.2f}), so models are trained on the future of the rows "
                f'that they are scored on. Set split.method = "time" and split.column = "{name}". '
                f'To forecast from earlier values, set data.kind = "series" and '
                f'data.time = "{name}" instead.'
            )
    if not found and splitter.spec.method in {"kfold", "holdout"} and (r := _in_order(data)):
        yield (
            f"The split ignores the order of the rows: neighbours resemble each other (serial "
            f"correlation {r:.2f}), as in a time series or a file sorted by group. If new data "
            'will not be such neighbours, set split.method = "blocks" or "time". To forecast '
            'from earlier values, set data.kind = "series".'
        )


def ignored_groups(data: Dataset, splitter: Splitter, aside: pd.DataFrame) -> Iterator[str]:
    """Labels whose rows resemble each other, and which the split deals out to several folds."""
    if splitter.spec.method == "time" or splitter.fixed_test is not None:
        return
    ranks, found = _as_number(data), []
    for name, column in [*data.features.items(), *aside.select_dtypes("integer").items()]:
        is_named = bool(re.fullmatch(_GROUP_NAME, name))
        if column.dtype.kind == "f" and not (is_named and (column.dropna() % 1 == 0).all()):
            continue
        codes, levels = pd.factorize(column)
        known = codes >= 0
        if not (5 if is_named else _MANY_GROUPS) <= len(levels) <= known.sum() / 1.5:
            continue
        is_parted = pd.Series(splitter.units[known]).groupby(codes[known]).nunique() > 1
        share = _intraclass(ranks[known], codes[known]) if is_parted.mean() > 0.5 else 0
        if share >= (0.1 if is_named else _RESEMBLANCE):
            found.append((not is_named, -share, name, len(levels)))
    for _, share, name, n_groups in sorted(found)[:2]:
        yield (
            f"The split ignores groups: the {n_groups:,} values of {name!r} account for "
            f"{-share:.0%} of the target's variation, and their rows are on both sides of a fold. "
            f'The scores hold for these groups only. For new ones, set split.method = "group" and '
            f'split.column = "{name}".'
        )


def _gives_away(values: pd.Series, target: Array, n_classes: int) -> str | None:
    if not np.ptp(target):
        return None
    is_number = values.dtype.kind == "f"
    if is_number and not n_classes:
        r = abs(values.rank().corr(pd.Series(target, values.index).rank())) if np.ptp(values) else 0
        return f"their rank correlation is {r:.4f}" if r >= _NEARLY_ONE else None
    keys = values.to_numpy() if is_number else values.array.codes
    if not n_classes:
        share = _intraclass(target, pd.factorize(keys)[0])
        return f"it accounts for {share:.1%} of its variation" if share >= _NEARLY_ONE else None
    # In the feature's order, a copy changes class once for each class, or for each of its values.
    order = np.argsort(keys, kind="stable")
    changes, is_tied = np.diff(target[order]) != 0, np.diff(keys[order]) == 0
    by_chance = 1 - np.square(np.bincount(target) / len(target)).sum()
    allowed = 2 * (1 - _NEARLY_ALL) * by_chance * len(target)
    is_sorted = is_number and changes.sum() < n_classes + allowed < 0.3 * by_chance * len(target)
    is_a_code = len(target) - is_tied.sum() <= 2 * n_classes and changes[is_tied].sum() <= allowed
    return "it alone separates the classes" if is_sorted or is_a_code else None


def _as_number(data: Dataset) -> Array:
    """The target's ranks, or whether a row is of the commonest class."""
    if data.n_classes:
        return (data.target == np.bincount(data.target.astype(np.intp)).argmax()).astype(float)
    return pd.Series(data.target).rank().to_numpy()


def _serial(values: Array, units: Array, least: float) -> float:
    """The correlation of neighbours that the split may part, if it is clear; otherwise 0."""
    parted = units[1:] != units[:-1]
    before, after = values[:-1][parted], values[1:][parted]
    if len(before) < _MIN_ROWS or not (np.ptp(before) and np.ptp(after)):
        return 0.0
    r = float(np.corrcoef(before, after)[0, 1])
    return r if r >= max(least, 3.5 / np.sqrt(len(before))) else 0.0


def _in_order(data: Dataset) -> float:
    """The serial correlation in the file's order. A file that is sorted by the target has none."""
    rows, target = np.arange(min(len(data.target), 50_000)), pd.Series(data.target)
    if not data.n_classes:
        is_sorted = target.is_monotonic_increasing or target.is_monotonic_decreasing
        return 0.0 if is_sorted else _serial(_as_number(data)[rows], rows, _RESEMBLANCE)
    # Files are often sorted by class, so what counts is whether rows of one class drift.
    numbers = data.features.select_dtypes("number").iloc[rows, :_MAX_NEIGHBOURS].rank()
    within = (numbers - numbers.groupby(data.target[rows]).transform("mean")).fillna(0)
    found = [_serial(column.to_numpy(), rows, _RESEMBLANCE) for _, column in within.items()]
    return float(np.median(found)) if found and np.mean(np.array(found) > 0) > 0.5 else 0.0


def _intraclass(values: Array, groups: Array) -> float:
    """The share of variation between groups (one-way ANOVA), or 0 if it could be chance."""
    sizes = np.bincount(groups)
    n, k = len(values), len(sizes)
    if k < 2 or n - k < 5 or not np.ptp(values):
        return 0.0
    means = np.bincount(groups, values) / sizes
    between = (sizes * np.square(means - values.mean())).sum() / (k - 1)
    within = np.square(values - means[groups]).sum() / (n - k)
    if within and fdtrc(k - 1, n - k, between / within) > 0.001:
        return 0.0
    usual_size = (n - np.square(sizes).sum() / n) / (k - 1)
    return float((between - within) / (between + (usual_size - 1) * within))
