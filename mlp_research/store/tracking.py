"""MLflow: a parent run for the study, a child for each model, a grandchild for each trial.

Logging runs on a thread beside the search and never stops it. Each run carries a key made from
what it holds, so a resumed or extended study adds what is missing and doubles nothing.
"""

import datetime
import importlib
import json
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np

from mlp_research.files import write_whole
from mlp_research.identity import digest
from mlp_research.protocol.nested import ModelOnFold
from mlp_research.protocol.search import Trial
from mlp_research.store.final import MODELS, package_for_mlflow
from mlp_research.store.folder import CACHE, flatten, may_change
from mlp_research.store.manifest import Manifest
from mlp_research.store.mlflow_store import open_experiment
from mlp_research.store.networks import layer_sizes, of_last_fit
from mlp_research.store.results import PLACE, Results
from mlp_research.study.paths import without_folders

LINKS = "mlflow.json"
_FOLDER_TAG, _KEY_TAG = "mlp_research.run_id", "mlp_research.key"
_STUDY_TAG, _PARENT_TAG = "mlp_research.study", "mlflow.parentRunId"

Point = tuple[str, float, int]  # A metric's name, value and step.


class Tracker:
    """Logs one run folder. After leaving the context, `failure` says what went wrong, if any."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.failure: Exception | None = None
        self._folder, self._manifest = folder, manifest
        self._study = without_folders(manifest.study.to_table())
        self._study_key = digest(self._study)
        self._is_one_task = len(manifest.fitted_tasks) == 1
        self._ids: dict[str, str] = {}
        self._parents: dict[str, str | None] = {}
        self._finished: set[str] = set()
        self._wanted: set[str] = set()
        # One time for all metrics, because MLflow ignores a point only if it repeats that too.
        self._time = int(1000 * datetime.datetime.fromisoformat(manifest.started).timestamp())
        self._thread = ThreadPoolExecutor(1)
        self._later(self._connect)

    def log_trial(self, entry: ModelOnFold, trial: Trial) -> None:
        self._later(lambda: self._log_trial(entry, trial))

    def log_results(self, results: Results, is_servable: bool) -> None:
        if is_servable:
            # This import and the report both swap the process's filters of warnings. If they did so
            # at once, each could undo the other's, so the report waits.
            self._thread.submit(self._guard, _import_packaging).result()
        self._later(lambda: self._log_models(results.as_fitted()))
        self._later(lambda: self._log_final(is_servable))

    def log_files(self) -> None:
        self._later(self._log_files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown(cancel_futures=error is not None)
        status = "KILLED" if error is KeyboardInterrupt else "FAILED"
        first, self.failure = self.failure, None  # The store may be well again.
        for key in self._ids.keys() - self._finished:
            self._guard(lambda key=key: self._close(key, status))  # type: ignore[misc]
        self.failure = first or self.failure

    def _later(self, work: Callable[[], None]) -> None:
        self._thread.submit(self._guard, work)

    def _guard(self, work: Callable[[], None]) -> None:
        if self.failure is None:
            try:
                work()
            except Exception as error:
                self.failure = error

    def _connect(self) -> None:
        manifest = self._manifest
        self._client, self._experiment = open_experiment(
            self._folder.resolve().parent, manifest.study.name
        )
        self._recall()
        parent = self._open("", self._folder.name, None)
        if "" not in self._finished:
            hashes = {f"sha256.{s.name}": s.sha256 for t in manifest.tasks for s in t.sources}
            settings = {k: v for k, v in flatten(self._study).items() if _is_lasting(k)}
            self._log(parent, settings | hashes, [])

    def _recall(self) -> None:
        """Find what an earlier attempt on this folder logged."""
        query, token = f"tags.`{_FOLDER_TAG}` = '{self._manifest.run_id}'", None
        while True:
            page = self._client.search_runs([self._experiment], query, page_token=token)
            for run in page:
                tags, status = run.data.tags, run.info.status
                key = tags[_KEY_TAG]
                self._ids[key], self._parents[key] = run.info.run_id, tags.get(_PARENT_TAG)
                is_current = key or tags.get(_STUDY_TAG) == self._study_key
                if is_current and status == _last_status(tags.get("state")):
                    self._finished.add(key)
            if not (token := page.token):
                return

    def _open(self, key: str, name: str, parent: str | None) -> str:
        self._wanted.add(key)
        if key not in self._ids:
            tags = {_FOLDER_TAG: self._manifest.run_id, _KEY_TAG: key}
            tags |= {_PARENT_TAG: parent} if parent else {}
            run = self._client.create_run(self._experiment, tags=tags, run_name=name)
            self._ids[key] = run.info.run_id
        elif self._parents[key] != parent:
            self._client.set_tag(self._ids[key], _PARENT_TAG, parent)
        self._parents[key] = parent
        return self._ids[key]

    def _open_model(self, task: str, model: str) -> str:
        """Gives the key. A run's settings cannot change, so a larger budget makes a new one."""
        name = model if self._is_one_task else f"{task}: {model}"
        key = digest(task, model, self._settings(model))
        self._open(key, name, self._ids[""])
        return key

    def _settings(self, model: str) -> dict[str, Any]:
        return flatten(self._study["models"][model]) | {
            "trials": self._manifest.study.budget(model)
        }

    def _close(self, key: str, status: str = "FINISHED") -> None:
        self._client.set_terminated(self._ids[key], status)
        self._finished.add(key)

    def _log(
        self, run: str, params: Mapping[str, Any], points: Sequence[Point], **tags: str
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        named = {re.sub(r"[^\w .-]", "_", key)[:250]: value for key, value in params.items()}
        self._client.log_batch(
            run,
            [Metric(name, y, self._time, step) for name, y, step in points if np.isfinite(y)],
            [Param(key, str(value)[:6000]) for key, value in named.items()],
            [RunTag(*tag) for tag in tags.items()],
        )

    def _log_trial(self, entry: ModelOnFold, trial: Trial) -> None:
        name, whose = f"{entry.fold_name} trial {trial.number}", (entry.task.name, entry.model.name)
        key = digest(whose, name, entry.model.space.fixed, trial.params, trial.fold_scores)
        run = self._open(key, name, self._ids[self._open_model(*whose)])
        if key in self._finished:
            return
        metric = f"inner_{entry.task.metric.name}"
        by_fold = [(f"{metric}_by_fold", score, i) for i, score in enumerate(trial.fold_scores)]
        points = [(metric, trial.value, 0), ("seconds", trial.seconds, 0), *by_fold]
        self._log(run, trial.params, points, state=trial.state)
        self._close(key, _last_status(trial.state))

    def _log_models(self, results: Results) -> None:
        curves = dict(iter(results.curves.groupby(["task", "model"])))
        networks = _network_facts(results)
        for (task, model), scores in results.scores.groupby(["task", "model"], sort=False):
            if (key := self._open_model(task, model)) in self._finished:
                continue
            points: list[Point] = []
            for metric, values in scores.groupby("metric")["value"]:
                points += [(metric, values.mean(), 0)]
                points += [(f"{metric}_by_fold", value, i) for i, value in enumerate(values)]
            curve = curves.get((task, model), results.curves[:0])
            for loss in ("training", "validation"):
                points += [(f"{loss}_loss", value, i) for i, value in enumerate(curve[loss])]
            points += [("epoch", value, i) for i, value in enumerate(curve["epoch"])]
            facts = networks.get((task, model), {})
            self._log(self._ids[key], {"task": task} | self._settings(model) | facts, points)
            self._close(key)

    def _log_final(self, is_servable: bool) -> None:
        links = {"experiment_id": self._experiment, "run_id": self._ids[""]}
        if is_servable:
            links["model_uri"] = f"models:/{self._logged_model()}"
        write_whole(self._folder / LINKS, json.dumps(links, indent=2).encode())

    def _logged_model(self) -> str:
        client, final = self._client, self._manifest.study.final_models
        mark = digest(self._ids[""], [(name, self._settings(name)) for name in final])
        found = client.search_logged_models([self._experiment], f"tags.`{_KEY_TAG}` = '{mark}'")
        model = next(iter(found), None) or client.create_logged_model(
            self._experiment, "model", self._ids[""], {_KEY_TAG: mark}
        )
        if model.status != "READY":
            with tempfile.TemporaryDirectory() as root:
                package_for_mlflow(self._folder / MODELS, Path(root, "model"))
                client.log_model_artifacts(model.model_id, str(Path(root, "model")))
            client.finalize_logged_model(model.model_id, "READY")
        return str(model.model_id)

    def _log_files(self) -> None:
        for key in self._ids.keys() - self._wanted:  # Those that a larger budget has replaced.
            self._close(key)
            self._client.delete_run(self._ids.pop(key))
        if "" not in self._finished:
            for path in self._folder.iterdir():
                if not path.name.startswith((".", CACHE)):
                    log = self._client.log_artifacts if path.is_dir() else self._client.log_artifact
                    log(self._ids[""], str(path), path.name if path.is_dir() else None)
            self._client.set_tag(self._ids[""], _STUDY_TAG, self._study_key)
        for key in sorted(self._ids.keys() - self._finished, reverse=True):  # The parent last.
            self._close(key)


def _network_facts(results: Results) -> dict[tuple[str, str], dict[str, str]]:
    """Of each task's and model's last fit. Where a blend's members differ, each one's value."""
    if (networks := results.details("architecture")).empty:
        return {}
    last = of_last_fit(networks.assign(layers=networks.apply(layer_sizes, axis=1)))
    return {
        place: {
            f"network.{name}": ", ".join(map(str, values if values.nunique() > 1 else values[:1]))
            for name, values in rows.drop(columns=PLACE).dropna(axis=1, how="all").items()
        }
        for place, rows in last.groupby(["task", "model"])
    }


def _is_lasting(key: str) -> bool:
    """Whether a setting suits the parent run. Those of a model are on that model's."""
    return not (may_change(key) or key.startswith("models.") or ".types." in key)


def _import_packaging() -> None:
    importlib.import_module("mlflow.pyfunc")


def _last_status(trial_state: str | None) -> str:
    return "FAILED" if trial_state == "failed" else "FINISHED"
