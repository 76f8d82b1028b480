"""The forms in which the general kinds of model get a forecasting problem."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.forecasting.corrections import Correction

from .climate import CLIMATE
from .features import INPUTS, LAGS
from .reading.records import PREDICTOR


@dataclass(frozen=True)
class WindowCorrection(Correction):
    """A correction to the window, in units of its spread, in which all seasons err alike."""

    words = " that corrects the known window adjusted for trend"

    def inputs(self, features: pd.DataFrame) -> pd.DataFrame:
        further = (name for name in features if name.startswith((PREDICTOR, CLIMATE)))
        return features[[*INPUTS, *further]]

    def offset_and_unit(self, features: pd.DataFrame) -> tuple[Array, Array]:
        return features["trend_window"].to_numpy(), features["spread"].to_numpy()


@dataclass(frozen=True)
class Lags(Correction):
    """The index itself from its own lags, as in Ali et al. (2017): a correction to zero."""

    words = " on the index's own lags"
    n_lags: int

    def inputs(self, features: pd.DataFrame) -> pd.DataFrame:
        # Across a gap, the nearest later month is the best guess for a summed index.
        return features[LAGS[: self.n_lags]].ffill(axis=1)

    def offset_and_unit(self, features: pd.DataFrame) -> tuple[Array, Array]:
        return np.zeros(len(features)), np.ones(len(features))
