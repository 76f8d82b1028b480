"""The package's MLP as scikit-learn estimators, trained in the caller's own process."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells, Kind
from mlp_research.data.columns import Column, describe_column, read_features
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.frames import as_pandas
from mlp_research.data.readers import table_from_frame
from mlp_research.data.splits import Splitter
from mlp_research.data.table import Spelling
from mlp_research.errors import DivergedError, UserError
from mlp_research.models.mlp import Mlp
from mlp_research.networks.environment import use_compile_cache
from mlp_research.study.schema import SplitSpec
from mlp_research.study.space import Space


class _Estimator(BaseEstimator):
    """The parameters are the keys of `kind = "mlp"`. None leaves one to the `recipe`.

    `settings` takes any of its other keys. Scaling and gaps need no step of their own, nor do a
    DataFrame's columns of text, categories or dates.
    """

    def __init__(
        self,
        *,
        recipe: str = "tuned",
        width: int | None = None,
        depth: int | None = None,
        activation: str | None = None,
        dropout: float | None = None,
        members: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        early_stopping: bool | None = None,
        settings: dict[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.recipe = recipe
        self.width = width
        self.depth = depth
        self.activation = activation
        self.dropout = dropout
        self.members = members
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.epochs = epochs
        self.early_stopping = early_stopping
        self.settings = settings
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _features(self, X: Any, y: Any = "no_validation", reset: bool = False) -> pd.DataFrame:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X = as_pandas(X)
        is_typed = isinstance(X, pd.DataFrame) and not all(map(_is_plain, X.dtypes))
        if is_typed or (not reset and any(c.kind != "number" for c in self._columns)):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return self._typed(pd.DataFrame(X), reset)
        X = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        if reset:
            are_empty = np.isnan(X).all(axis=0).tolist()
            self._columns: list[Column] = [
                Column(str(i), "number", is_empty=e) for i, e in enumerate(are_empty)
            ]
        return pd.DataFrame(X).rename(columns=str)

    def _typed(self, X: pd.DataFrame, reset: bool) -> pd.DataFrame:
        """Only its type says what a column is: text is a category, and no word marks a gap."""
        frame = X.reset_index(drop=True).set_axis(range(X.shape[1]), axis=1)
        try:
            cells = Cells(table_from_frame(frame, "X", Spelling(missing=[]), True), False)
            if reset:
                self._columns = [
                    describe_column(cells, name, _kind(cells, name, dtype))
                    for name, dtype in zip(cells.table.frame, X.dtypes, strict=True)
                ]
            return read_features(cells, self._columns)
        except UserError as error:
            raise ValueError(str(error)) from None

    def _train(self, data: Dataset) -> Self:
        check_consistent_length(data.features, data.target)
        own = self.get_params()
        seed = int(check_random_state(own.pop("random_state")).randint(2**31 - 1))
        named = (own.pop("settings") or {}) | {k: v for k, v in own.items() if v is not None}
        # A grid of settings often holds NumPy's numbers.
        given = {k: v.item() if isinstance(v, np.generic) else v for k, v in named.items()}
        kind, rows = Mlp(), np.arange(len(data.target))
        try:
            space = Space.parse(kind.defaults(given) | given, kind.settings, type(self).__name__)
        except UserError as error:
            raise ValueError(str(error)) from None
        classes = data.target.astype(np.intp) if data.n_classes else None
        splitter = Splitter(SplitSpec.parse({}), rows, classes)
        use_compile_cache()
        try:
            settings = kind.settings.parse(space.fixed | space.defaults)
            [fitted] = kind.fit([Sample(data, rows, splitter, seed)], settings)
        except DivergedError:
            raise ValueError("Training diverged. Lower learning_rate.") from None
        self.ensemble_ = fitted.detached()  # type: ignore[attr-defined]
        return self

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self, "ensemble_")
        features = self._features(X)
        return self.ensemble_.predict(features, np.arange(len(features)))


class MLPRegressor(RegressorMixin, _Estimator):
    def fit(self, X: Any, y: Any) -> Self:
        features = self._features(X, y, reset=True)
        return self._train(Dataset(features, _target(y, np.float64), is_passing=True))

    def predict(self, X: Any) -> Array:
        return self._outputs(X)


class MLPClassifier(ClassifierMixin, _Estimator):
    def fit(self, X: Any, y: Any) -> Self:
        features, labels = self._features(X, y, reset=True), _target(y, None)
        if not isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
            check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to learn.")
        return self._train(Dataset(features, codes, len(self.classes_), is_passing=True))

    def predict_proba(self, X: Any) -> Array:
        return self._outputs(X)

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iufb"


def _kind(cells: Cells, name: str, given: Any) -> Kind:
    held = cells.table.frame[name].dtype.kind
    if name in cells.table.categories or (held == "O" and given.kind != "b"):
        return "category"
    return "date" if held == "M" else "number"


def _target(y: Any, dtype: type | None) -> Array:
    if dtype and getattr(getattr(y, "dtype", None), "kind", "") in {"m", "M"}:
        raise ValueError("y holds dates or durations. Give it as numbers, such as hours.")
    if isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        y = np.array(y.tolist(), dtype=object if y.hasnans else None)
    return column_or_1d(check_array(y, dtype=dtype, ensure_2d=False, input_name="y"), warn=True)
