"""The report's tables."""

from collections.abc import Iterator

import pandas as pd

from mlp_research.analysis.metrics import f1_scores, precisions, recalls
from mlp_research.domains.traffic.scores import DETECTION, FALSE_ALARM_RATES
from mlp_research.reporting.exhibits import Table
from mlp_research.reporting.leaderboard import caveats
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import Results

_MAX_CLASS_ROWS = 80
_BY_CLASS = {"precision": precisions, "recall": recalls, "f1": f1_scores}


def protocols(board: pd.DataFrame) -> pd.DataFrame:
    """The leaderboard, with each task's `data` and `split` apart. The splits must have names."""
    names = board["task"].str.rpartition("/")
    return board.assign(data=names[0], split=names[2])


def protocols_table(manifest: Manifest, board: pd.DataFrame) -> Table:
    """Each model under the headline split, and what each other split adds to its score."""
    headline, *others = manifest.study["split"]
    own = dict(iter(protocols(board).set_index(["data", "model"]).groupby("split")))
    data = own[headline][["metric", "mean", "low", "high"]].rename(columns={"mean": headline})
    shown = {name.title(): data.index.get_level_values(name) for name in ("data", "model")}
    shown[headline] = _fixed(data[headline])
    shown["95% interval"] = _fixed(data["low"]) + " to " + _fixed(data["high"])
    for name in others:
        data[name] = own[name]["mean"]
        data[f"{name} - {headline}"] = difference = data[name] - data[headline]
        shown[name] = _fixed(data[name])
        shown["Difference" if len(others) == 1 else f"{name} - {headline}"] = _fixed(difference)
    data["trials"] = own[headline]["trials"]
    data["seconds"] = sum(part["seconds"] for part in own.values())
    shown |= {"Trials": data["trials"].astype("str"), "CPU s": data["seconds"].map("{:.0f}".format)}
    tasks = manifest.tasks[: len(own)]
    caption = [
        f"{tasks[0].metrics[0].label} under each split, with Nadeau and Bengio's interval for the "
        "headline.",
        *(f"{name}: {t.split}" for name, t in zip(manifest.study["split"], tasks, strict=True)),
        "Trials are for each outer fold, and 0 means default settings; CPU time covers all folds.",
        *caveats(manifest),
    ]
    frame = pd.DataFrame({name: list(cells) for name, cells in shown.items()})
    frame = frame.drop(columns=["Data"] * (frame["Data"].nunique() == 1))
    return Table("protocols", "Scores by split", " ".join(caption), data.reset_index(), frame)


def class_scores(results: Results) -> pd.DataFrame:
    """Precision, recall and F1 of each class, from the predictions of all folds together."""
    counts = results.predictions.value_counts(
        ["task", "model", "observed", "predicted"]
    ).sort_index()
    parts = []
    for task in results.manifest.tasks:
        labels = list(map(str, task.classes))
        for model in results.manifest.study["models"]:
            pairs = counts[task.name, model].rename(str).unstack(fill_value=0)
            matrix = pairs.reindex(index=labels, columns=labels, fill_value=0).to_numpy()
            place = {"task": task.name, "model": model, "class": labels}
            scores = {name: by_class(matrix) for name, by_class in _BY_CLASS.items()}
            parts.append(pd.DataFrame(place | scores | {"flows": matrix.sum(axis=1)}))
    return pd.concat(parts, ignore_index=True)


def classes_table(manifest: Manifest, scores: pd.DataFrame) -> Table:
    caption, rows = "From the out-of-sample predictions of all folds together.", scores
    if len(scores) > _MAX_CLASS_ROWS and scores["model"].nunique() > 1:
        rows = scores[scores["model"] == scores["model"].iloc[0]]
        caption += " The CSV file has every model."
    caption = " ".join([caption, *caveats(manifest)])
    return Table(
        "classes", "Scores by class", caption, scores, _shown(rows).rename(columns=str.title)
    )


def detection_table(manifest: Manifest, board: pd.DataFrame) -> Iterator[Table]:
    labels = {metric.name: metric.label for metric in DETECTION}
    tasks = [t.name for t in manifest.tasks if labels.keys() & {m.name for m in t.metrics}]
    if not tasks:
        return
    data = board.loc[board["task"].isin(tasks), ["task", "model", *labels]]
    needed = " and ".join(f"{1 / rate - 1:,.0f}" for rate in FALSE_ALARM_RATES.values())
    caption = (
        "The shares of positive flows (detected) and of other flows (false alarms) above a "
        "threshold, averaged over the folds. Each threshold was set for its rate of false alarms "
        "on flows held out within the training part, so the rate reached can differ. A cell is "
        f"empty where there were too few such flows: the rates need {needed}. A model detects "
        "nothing if too many other flows get its highest score, as with a tree's votes."
    )
    shown = _shown(data, 4).rename(columns={"task": "Task", "model": "Model"} | labels)
    yield Table("detection", "Detection", " ".join([caption, *caveats(manifest)]), data, shown)


def _fixed(values: pd.Series, decimals: int = 3) -> pd.Series:
    return values.map(lambda value: "" if pd.isna(value) else f"{value:z.{decimals}f}")


def _shown(frame: pd.DataFrame, decimals: int = 3) -> pd.DataFrame:
    return frame.apply(lambda c: _fixed(c, decimals) if c.dtype.kind == "f" else c.astype("str"))
