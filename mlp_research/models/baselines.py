"""The standard baselines, with the search spaces that a sceptical reviewer would ask for.

Each imports its estimator when it is used, so that validating a study stays quick.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic import Field

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Sample
from mlp_research.data.encoding import Encoding
from mlp_research.errors import UserError
from mlp_research.models.bagging import FoldByFold
from mlp_research.models.scikit import Baseline, Scaled
from mlp_research.study.section import Section

PATIENCE = 25  # Trees without a lower loss on a bag's held-out rows.
_MAX_SVM_ROWS = 50_000


class _Weighted(Section):
    class_weight: Literal["none", "balanced"] = "none"

    def build(self, sample: Sample, classifier: type, regressor: type, **arguments: Any) -> Any:
        """The estimator that suits the sample's target, with its seed."""
        if not sample.data.n_classes:
            return regressor(random_state=sample.seed, **arguments)
        return classifier(random_state=sample.seed, class_weight=self.weighting, **arguments)

    @property
    def weighting(self) -> str | None:
        return None if self.class_weight == "none" else self.class_weight


class Constant(Baseline):
    """The training mean, or the classes' training shares."""

    words, words_for_classes = "the training mean", "the classes' training shares"
    one_hot_levels = 0

    def estimator(self, settings: Section, sample: Sample) -> Any:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        return DummyClassifier() if sample.data.n_classes else DummyRegressor()


class LinearSettings(Scaled, _Weighted):
    penalty: float = Field(1.0, gt=0)
    loss: Literal["squared", "huber"] = "squared"  # Of a regression.


class Linear(Baseline):
    """Ridge or logistic regression. A search may give it the same soft clipping as the MLP."""

    words, words_for_classes = "ridge regression", "logistic regression with a ridge penalty"
    settings = LinearSettings

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        searched: dict[str, Any] = {"penalty": {"low": 1e-3, "high": 1e3, "log": True}}
        if given.get("scaling") != "none":
            searched["clip"] = {"choices": [0.0, 3.0]}
        return searched

    def describe(self, table: Mapping[str, Any]) -> str:
        if isinstance(loss := table.get("loss"), dict):
            return f"{self.words}, with Huber's loss as a searched option"
        return f"{self.words} with Huber's loss" if loss == "huber" else self.words

    def encoding(self, settings: LinearSettings, estimator: Any) -> Encoding:
        # One-hot columns are collinear, which a weak penalty hardly offsets in single precision.
        return Encoding.of(settings.scaling, settings.clip, is_double=True)

    def estimator(self, settings: LinearSettings, sample: Sample) -> Any:
        from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge

        if not sample.data.n_classes:
            if settings.loss == "huber":  # With the lowest limit, it is nearly the absolute error.
                return HuberRegressor(epsilon=1.1, alpha=settings.penalty, tol=1e-3)
            return Ridge(settings.penalty)
        return LogisticRegression(
            C=1 / settings.penalty, class_weight=settings.weighting, max_iter=500
        )


class KnnSettings(Scaled):
    clip: float = Field(3.0, ge=0)
    neighbours: int = Field(10, ge=1)
    weights: Literal["uniform", "distance"] = "distance"
    distance: Literal["euclidean", "manhattan"] = "euclidean"


class Knn(Baseline):
    words = "k-nearest-neighbour regression"
    words_for_classes = "k-nearest-neighbour classification"
    settings = KnnSettings

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "neighbours": {"low": 1, "high": 100, "log": True},
            "weights": {"choices": ["uniform", "distance"]},
            "distance": {"choices": ["euclidean", "manhattan"]},
            "scaling": {"choices": ["standard", "quantile"]},
        }

    def estimator(self, settings: KnnSettings, sample: Sample) -> Any:
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        knn = KNeighborsClassifier if sample.data.n_classes else KNeighborsRegressor
        n_neighbours = min(settings.neighbours, len(sample.rows))
        # A search tree would be stored as an object that skops cannot vouch for.
        return knn(
            n_neighbours, weights=settings.weights, metric=settings.distance, algorithm="brute"
        )


class TreeSettings(_Weighted):
    depth: int = Field(12, ge=1)
    leaf_rows: int = Field(10, ge=1)


class Tree(Baseline):
    words, words_for_classes = "a regression tree", "a classification tree"
    settings = TreeSettings
    one_hot_levels = 3

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "depth": {"low": 2, "high": 32, "log": True},
            "leaf_rows": {"low": 1, "high": 64, "log": True},
        }

    def estimator(self, settings: TreeSettings, sample: Sample) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        return settings.build(
            sample,
            DecisionTreeClassifier,
            DecisionTreeRegressor,
            max_depth=settings.depth,
            min_samples_leaf=settings.leaf_rows,
        )


class ForestSettings(_Weighted):
    trees: int = Field(200, ge=1)
    tuning_trees: int = Field(25, ge=1)
    leaf_rows: int = Field(1, ge=1)
    feature_share: float = Field(0.3, gt=0, le=1)

    def for_trial(self) -> Self:
        return self.model_copy(update={"trees": min(self.trees, self.tuning_trees)})


class Forest(Baseline):
    words = "a random forest [@breiman2001]"
    settings = ForestSettings
    one_hot_levels = 3

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        # A search over the number of trees has to grow them all.
        budget = {"tuning_trees": 10**6} if isinstance(given.get("trees"), dict) else {}
        return budget | {
            "leaf_rows": {"low": 1, "high": 16, "log": True},
            "feature_share": {"low": 0.1, "high": 0.8, "log": True},
        }

    def estimator(self, settings: ForestSettings, sample: Sample) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        return settings.build(
            sample,
            RandomForestClassifier,
            RandomForestRegressor,
            n_estimators=settings.trees,
            min_samples_leaf=settings.leaf_rows,
            max_features=settings.feature_share,
        )


class BaggableSettings(_Weighted):
    bagged: bool = True

    @property
    def is_bagged(self) -> bool:
        return self.bagged


class BoostingSettings(BaggableSettings):
    trees: int = Field(300, ge=1)
    learning_rate: float = Field(0.05, gt=0)
    leaves: int = Field(12, ge=2)
    leaf_rows: int = Field(10, ge=1)
    feature_share: float = Field(0.3, gt=0, le=1)
    penalty: float = Field(1.0, ge=0)
    loss: Literal["squared", "absolute"] = "squared"  # Of a regression.


class Boosting(FoldByFold, Baseline):
    """Histogram gradient boosting, which unlike LightGBM needs no system library."""

    words = "histogram-based gradient boosting [@friedman2001]"
    settings = BoostingSettings
    one_hot_levels = 3

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "learning_rate": {"low": 0.015, "high": 0.2, "log": True},
            "leaves": {"low": 3, "high": 64, "log": True},
            "leaf_rows": {"low": 3, "high": 50, "log": True},
            "feature_share": {"low": 0.1, "high": 1.0, "log": True},
        }

    fit_member, load_member = Baseline.fit_member, Baseline.load

    def stopping(
        self, estimator: Any, x: Array, target: Array, weights: Array | None
    ) -> dict[str, Any]:
        estimator.set_params(early_stopping=True, n_iter_no_change=PATIENCE)
        return {"X_val": x, "y_val": target, "sample_weight_val": weights}

    def estimator(self, settings: BoostingSettings, sample: Sample) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        return settings.build(
            sample,
            HistGradientBoostingClassifier,
            HistGradientBoostingRegressor,
            max_iter=settings.trees,
            learning_rate=settings.learning_rate,
            max_leaf_nodes=settings.leaves,
            min_samples_leaf=settings.leaf_rows,
            max_features=settings.feature_share,
            l2_regularization=settings.penalty,
            # Its own early stopping splits at random, whatever the study's kind of split.
            early_stopping=False,
            **({} if sample.data.n_classes else {"loss": f"{settings.loss}_error"}),
        )


class SvmSettings(Scaled, _Weighted):
    cost: float = Field(1.0, gt=0)
    gamma: float = Field(1.0, gt=0)  # Over the number of features.
    epsilon: float = Field(0.1, ge=0)  # In standard deviations of the target.


class Svm(Baseline):
    words = "support vector regression with a Gaussian kernel [@cortes1995]"
    words_for_classes = "a support vector machine with a Gaussian kernel [@cortes1995]"
    settings = SvmSettings

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "cost": {"low": 0.1, "high": 100.0, "log": True},
            "gamma": {"low": 0.01, "high": 10.0, "log": True},
        }

    def check(self, settings: SvmSettings, sample: Callable[[], Sample]) -> None:
        if len(sample().rows) > _MAX_SVM_ROWS:
            raise UserError(
                f"an svm takes at most {_MAX_SVM_ROWS:,} rows, since its time grows faster than "
                "their square. Remove the model, or use a sample of the rows."
            )

    def estimator(self, settings: SvmSettings, sample: Sample) -> Any:
        from sklearn.svm import SVC, SVR

        shared = {"C": settings.cost, "gamma": settings.gamma / sample.features.shape[1]}
        if sample.data.n_classes:
            return SVC(class_weight=settings.weighting, **shared)
        return SVR(epsilon=settings.epsilon, **shared)


CONSTANT, LINEAR, KNN, SVM = Constant(), Linear(), Knn(), Svm()
TREE, FOREST, BOOSTING = Tree(), Forest(), Boosting()
