"""All of the GPU path that can be run without one."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mlp_research
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.splits import Splitter
from mlp_research.models.model import REGISTERED_KINDS as KINDS
from mlp_research.models.model import Configuration, Form
from mlp_research.networks import devices
from mlp_research.networks.devices import Gpu
from mlp_research.plan import make_plan
from mlp_research.protocol.gpu_placement import MAX_STACK
from mlp_research.protocol.workers import Workers
from mlp_research.provenance import make_manifest
from mlp_research.study.schema import SplitSpec
from mlp_research.study.space import Space

pytestmark = [pytest.mark.slow, pytest.mark.own_workers]

ROOT = Path(__file__).parents[2]
DATA = {"source": {"generator": "function", "function": "friedman", "rows": 200}, "target": "y"}
STUDY = {"name": "stacked", "data": DATA, "models": {"mlp": {"recipe": "tuned"}}}


@pytest.mark.parametrize("recipe", ["tuned", "plain"])
def test_trials_in_one_stack_train_as_they_do_alone(plots, recipe):
    data = Dataset(plots[["rain", "slope"]], plots["tonnes"].to_numpy())
    splitter, rows = Splitter(SplitSpec.parse({}), np.arange(240)), np.arange(240)
    samples = [Sample(data, rows[:200], splitter, 1), Sample(data, rows[90:], splitter, 2)]
    kind, shared = KINDS["mlp"], {"recipe": recipe, "members": 2, "activation": "tanh", "width": 8}
    trials = []
    for own in [
        {"learning_rate": 0.02, "epochs": 60, "dropout": 0.0},
        {"learning_rate": 1e30, "epochs": 5, "dropout": 0.0},
        {"learning_rate": 0.002, "epochs": 12, "width": 20, "dropout": 0.2, "weight_decay": 0.5},
        {"learning_rate": 0.01, "epochs": 5, "depth": 1, "dropout": 0.0},
    ]:
        space = Space.parse(kind.defaults(shared) | shared | own, kind.settings, "")
        trials.append(kind.settings.parse(space.fixed | space.defaults))
    together = kind.fit_trials(samples, trials)
    assert [fits is None for fits in together] == [False, True, False, False]
    assert together[0][0].table.dense is together[2][1].table.dense
    assert together[0][0].snapshot.padded.hidden == (24, 24)
    for i in (0, 2, 3):
        for stacked, alone in zip(together[i], kind.fit(samples, trials[i]), strict=True):
            expected = alone.predict(data.features, rows)
            np.testing.assert_allclose(stacked.predict(data.features, rows), expected, atol=1e-3)


def test_a_study_with_stacks_agrees_with_one_without(runs):
    rate = {"low": 1e-3, "high": 1e-1, "log": True}
    net = {"kind": "mlp", "recipe": "plain", "activation": "tanh", "width": 8, "epochs": 5}
    tuning = {"trials": 6, "folds": 2, "sampler": "random", "pruner": "none"}
    study = STUDY | {"final": [], "split": {"method": "holdout"}, "tuning": tuning}
    study["models"] = {"net": net | {"learning_rate": rate}}
    single, stacked = (
        mlp_research.run(
            study, overrides={"tuning.stack": n}, out=runs / f"stack {n}", workers=1, quiet=True
        )
        for n in (1, 4)
    )
    np.testing.assert_allclose(stacked.trials["value"], single.trials["value"], rtol=1e-4)
    assert stacked.trials["value"].nunique() == 6
    assert "stack = 4" in (stacked.folder / "study.toml").read_text()


def test_the_default_stack_fits_the_memory_and_is_recorded():
    def plan(n_bytes, **study):
        return make_plan(STUDY | study, Path(), lambda backend: [Gpu("0", "A card", n_bytes)])

    sizes = [plan(2**n).study.tuning.stack for n in (20, 28, 29, 40)]
    assert sizes == [1, sizes[1], 2 * sizes[1], MAX_STACK]
    assert 1 < sizes[1] < MAX_STACK / 2
    assert make_manifest(plan(2**30)).device == "A card"
    assert plan(2**40, tuning={"stack": 3}).study.tuning.stack == 3
    for on_cpu in (plan(2**40, device="cpu"), plan(2**40, models={"tree": {}})):
        assert (make_manifest(on_cpu).device, on_cpu.study.tuning.stack) == ("cpu", 1)


def test_each_gpu_gets_one_worker_and_networks_alone():
    class Ask:
        part = type("Part", (), {"task_name": "", "is_pool": False})

        def __init__(self, kind):
            self.model = Configuration(kind, KINDS[kind], {}, Form())

        def __call__(self):
            return os.environ.get("CUDA_VISIBLE_DEVICES"), os.getpid()

    with Workers(1, "jax", [Gpu("7", "A card", 1), Gpu("9", "A card", 1)]) as workers:
        futures = [workers.submit(Ask(kind)) for kind in ["mlp", "mlp", "tree"]]
        labels, processes = zip(*(future.result(120) for future in futures), strict=True)
    assert labels[:2] == ("7", "9")
    assert len(set(processes)) == 3


def test_a_gpu_that_the_backend_cannot_use_is_absent(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setattr(devices, "has_driver", lambda: True)
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    find = devices.find_gpus.__wrapped__
    with pytest.raises(mlp_research.UserError, match=r"jax finds none.*'jax-gpu'"):
        make_plan(STUDY | {"device": "gpu", "backend": "jax"}, Path(), find)


def test_the_trainer_and_its_benchmark_need_nothing_else(tmp_path):
    pytest.importorskip("jax")
    others = ["tensorflow", "sklearn", "pydantic", "mlflow", "pyarrow", "loky", "psutil",
              "platformdirs", "cachetools", "matplotlib", "filelock", "typer"]  # fmt: skip
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({others}))"
    )
    arguments = ["--allow-cpu", "--trials", "2", "--fits", "1", "--epochs", "1"]
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "gpu.py", *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [tmp_path, ROOT]))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "the usual fit" in done.stdout
