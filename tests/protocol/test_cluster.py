"""A real Dask scheduler and workers on loopback."""

import shutil
import threading
import time

import pandas as pd
import pytest

import mlp_research
from mlp_research.protocol.sharing import ReadByJobs, share

distributed = pytest.importorskip("distributed")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.mark.slow
def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(plots, runs, serve, tmp_path):
    scheduler = serve("distributed.cli.dask_scheduler", *LOOPBACK, "--port", "{port}")
    address = f"tcp://127.0.0.1:{scheduler.port}"
    workers = [
        serve("distributed.cli.dask_worker", address, *LOOPBACK, "--nthreads", 1, "--name", name,
              "--local-directory", tmp_path / name)
        for name in "ab"
    ]  # fmt: skip
    home = tmp_path / "coordinator"
    home.mkdir()
    plots.to_csv(home / "plots.csv", index=False)
    (home / "own.py").write_text(
        "from sklearn.svm import SVR\n\ndef make(C=1.0):\n    return SVR(C=C)\n"
    )
    own = {"kind": "custom", "function": f"{home}/own.py:make", "C": {"low": 0.1, "high": 9.0}}
    study = {
        "data": {"source": str(home / "plots.csv"), "target": "tonnes"},
        "split": {"folds": 3},
        "tuning": {"trials": 5, "folds": 2},
        "models": {"mlp": {"members": 2, "epochs": 10}, "own": own},
    }
    local = mlp_research.run(study, out=runs / "local", workers=1, quiet=True)
    copies = []

    def disturb(client):
        """Once both workers are at work, take away the coordinator's files and one of them."""
        while min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) < 3:
            time.sleep(0.05)
        copies.extend(tmp_path.glob("[ab]/**/arrays"))
        shutil.rmtree(home)
        shutil.rmtree(runs / "cluster" / ".shared")
        workers[0].kill()

    with distributed.Client(f"tcp://127.0.0.1:{scheduler.wait().port}") as client:
        client.wait_for_workers(2)
        thread = threading.Thread(target=disturb, args=[client], daemon=True)
        thread.start()
        remote = mlp_research.run(study, out=runs / "cluster", scheduler=address, quiet=True)
        assert not thread.is_alive()
        assert len(client.nthreads()) == 1
    assert len(copies) == 2
    assert not list(tmp_path.glob("b/**/arrays"))
    for name in ("results", "predictions", "trials"):
        pd.testing.assert_frame_equal(getattr(remote, name), getattr(local, name), check_exact=True)
    assert remote.predict(plots).equals(local.predict(plots))


def test_an_absent_scheduler_is_named(tmp_path):
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(mlp_research.UserError, match="No Dask scheduler answers"),
    ):
        patch.chdir(tmp_path)
        mlp_research.run("house-prices", scheduler="nonsense://127.0.0.1")
    assert not list(tmp_path.iterdir())


def test_files_that_jobs_read_travel_with_their_data(tmp_path):
    (tmp_path / "maps").mkdir()
    paths = [tmp_path / "maps" / name for name in ("slope.bil", "slope.hdr")]
    for path in paths:
        path.write_text(path.name)
    [shared] = share([{"driver": ReadByJobs(tuple(paths))}], tmp_path / "sent", with_files=True)
    shutil.rmtree(tmp_path / "maps")
    first, second = shared.get()["driver"].paths
    assert (first.read_text(), first.with_suffix(".hdr")) == ("slope.bil", second)
