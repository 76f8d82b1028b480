"""The journal that Optuna's dashboard opens."""

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

import mlp_research
from mlp_research.store.sweep import JOURNAL


@pytest.mark.slow
def test_it_is_written_by_an_account_that_may_make_no_links(plots, runs, monkeypatch):
    def refuse(*arguments):
        raise PermissionError("A required privilege is not held by the client")

    study = {"models": {"tree": {}}, "tuning": {"trials": 2}, "split": {"method": "holdout"}}
    with monkeypatch.context() as patch:
        patch.setattr("os.symlink", refuse)
        run = mlp_research.run(
            plots, target="tonnes", overrides=study, out=runs / "no-links", workers=1, quiet=True
        )
    storage = JournalStorage(JournalFileBackend(str(run.folder / JOURNAL)))
    assert sum(s.n_trials for s in optuna.get_all_study_summaries(storage)) == len(run.trials) > 0
