"""One peer's forecasts from every origin of a series' last part, with a model fitted before it.

    python series.py PEER SERIES.parquet N_TEST SEASON HORIZON OUT.parquet

The networks keep neuralforecast's defaults, but for a robust scaler and for early stopping on the
last tenth of the training part.
"""

import logging
import sys
import time

import pandas as pd


def by_network(peer: str, frame: pd.DataFrame, n_test: int, season: int, h: int) -> pd.DataFrame:
    import torch
    from neuralforecast import NeuralForecast
    from neuralforecast.models import MLP, NHITS

    torch.set_num_threads(1)
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    n_train = len(frame) - n_test
    model = {"mlp": MLP, "nhits": NHITS}[peer](
        h=h,
        input_size=min(max(3 * h, 3 * season), n_train // 4),
        scaler_type="robust",
        val_check_steps=50,
        early_stop_patience_steps=3,
        alias="predicted",
        logger=False,
        enable_progress_bar=False,
        enable_checkpointing=False,
        enable_model_summary=False,
    )
    return NeuralForecast([model], freq=1).cross_validation(
        frame, n_windows=None, test_size=n_test, val_size=max(2 * h, n_train // 10)
    )


def by_ets(peer: str, frame: pd.DataFrame, n_test: int, season: int, h: int) -> pd.DataFrame:
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    return StatsForecast([AutoETS(season, alias="predicted")], freq=1).cross_validation(
        h, frame, n_windows=None, test_size=n_test, refit=False
    )


def main(peer: str, source: str, n_test: str, season: str, horizon: str, out: str) -> None:
    values = pd.read_parquet(source)["y"].ffill()
    frame = pd.DataFrame({"unique_id": "y", "ds": range(len(values)), "y": values})
    forecast = by_ets if peer == "ets" else by_network
    __import__("statsforecast" if peer == "ets" else "neuralforecast")
    started = time.process_time()
    found = forecast(peer, frame, int(n_test), int(season), int(horizon))
    found = found.assign(row=found["ds"], horizon=found["ds"] - found["cutoff"])
    found[["row", "horizon", "predicted"]].assign(seconds=time.process_time() - started).to_parquet(
        out
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
