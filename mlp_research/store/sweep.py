"""`optuna.log`: every search as an Optuna study, in the journal format that its dashboard opens."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import (
    BaseJournalBackend,
    JournalFileBackend,
    JournalFileOpenLock,
    JournalStorage,
)
from optuna.trial import TrialState

from mlp_research.protocol.nested import Evaluation
from mlp_research.protocol.search import distribution
from mlp_research.study.space import as_scalar

JOURNAL = "optuna.log"
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class _Draft(BaseJournalBackend):
    """In memory, since Optuna's file is locked and synchronised for each trial."""

    def __init__(self) -> None:
        self.logs: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        return self.logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.logs += logs


def write_journal(folder: Path, evaluations: Sequence[Evaluation]) -> None:
    draft = _Draft()
    storage = JournalStorage(draft)
    for evaluation in (e for e in evaluations if e.trials):
        entry, metric = evaluation.entry, evaluation.entry.task.metric
        study = optuna.create_study(
            storage=storage,
            study_name=f"{entry.task.name}: {entry.model.name}, {entry.fold_name}",
            direction="maximize" if metric.higher_is_better else "minimize",
            sampler=optuna.samplers.RandomSampler(),
        )
        space = {key: distribution(value) for key, value in entry.model.space.searched.items()}
        study.add_trials(
            optuna.trial.create_trial(
                state=_STATES[trial.state],
                value=None if trial.state == "failed" else trial.value,
                params={key: as_scalar(value) for key, value in trial.params.items()},
                distributions=space,
                intermediate_values=dict(enumerate(trial.fold_scores)),
            )
            for trial in evaluation.trials
        )
    for stale in folder.glob(f"{JOURNAL}*"):  # With any lock that a kill has left.
        stale.unlink()
    if draft.logs:
        # Optuna's default lock is a symbolic link, which an ordinary Windows account cannot make.
        path = str(folder / JOURNAL)
        JournalFileBackend(path, JournalFileOpenLock(path)).append_logs(draft.logs)
