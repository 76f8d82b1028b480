"""The job that shows what some columns are worth: the same model, fitted without them."""

from dataclasses import dataclass

import pandas as pd

from mlp_research.protocol.evaluation import predict_rows, prediction_frame
from mlp_research.protocol.jobs import Job
from mlp_research.protocol.outcome import Frame
from mlp_research.protocol.task import FoldData


@dataclass(frozen=True)
class Ablate(Job[pd.DataFrame]):
    """Predict the test rows without the `ignored` columns, from the seeds that `Score` takes."""

    result_type = Frame
    n_seeds: int

    def _run(self, fold: FoldData) -> pd.DataFrame:
        samples = [self._sample(fold, fold.fold.train, "outer", i) for i in range(self.n_seeds)]
        fits = self.model.fit(samples)
        return prediction_frame(fold, [predict_rows(fold, one, fold.fold.test) for one in fits])
