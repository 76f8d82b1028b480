"""The parts of a study file that are the same in every domain."""

import datetime
import fnmatch
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mlp_research.errors import UserError
from mlp_research.study.files import named_tables
from mlp_research.study.section import OneOrMore, Section, Toml
from mlp_research.study.space import Dimension, parse_dimension


def check_name(name: str) -> str:
    """Names become folder names and spreadsheet cells, so they are kept plain."""
    if not re.fullmatch(r"\w([\w .-]{0,78}\w)?", name):
        raise ValueError(f"{name!r} cannot be a name. Use letters, digits, spaces, '.' and '-'.")
    return name


def _date_as_text(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime.date) else value


S = TypeVar("S", bound=Section)
Name = Annotated[str, AfterValidator(check_name)]
Method = Literal["kfold", "holdout", "group", "blocks", "time", "spatial", "column"]
SaliencyMethod = Literal[
    "ruck", "tarr", "snr", "garson", "olden", "permutation", "integrated_gradients", "shap"
]
Diagnostic = Literal["boundaries", "weights", "gradients", "convergence"]

N_STARTUP_TRIALS = 4  # That must have ended before TPE proposes, or a pruner judges.

_REQUIRED = object()
_FOLDED = {"folds": 5, "repeats": 1, "stratify": True}
# The keys that each method takes, with their defaults.
_KEYS: dict[str, dict[str, object]] = {
    "kfold": {**_FOLDED, "group_duplicates": False},
    "holdout": {"test_size": 0.2, "repeats": 1, "stratify": True, "group_duplicates": False},
    "group": {**_FOLDED, "column": _REQUIRED, "group_duplicates": False},
    "blocks": {**_FOLDED, "size": 200, "group_duplicates": False},
    "spatial": {**_FOLDED, "size": _REQUIRED, "coordinates": _REQUIRED},
    "time": {"folds": 5, "gap": 0, "column": None, "test_from": None},
    "column": {"column": _REQUIRED},
}


def split_keys(table: Mapping[str, Any]) -> set[str]:
    """The keys that a `[split]` table's method takes."""
    return set(_KEYS.get(str(table.get("method", "kfold")), ()))


class SplitSpec(Section):
    """`[split]`: the outer splits. A key that the method does not take is None."""

    method: Method = "kfold"
    folds: int | None = Field(None, ge=1)
    repeats: int | None = Field(None, ge=1)
    test_size: float | None = Field(None, gt=0, lt=1)
    stratify: bool | None = None
    group_duplicates: bool | None = None
    column: str | None = None
    size: int | float | None = Field(None, gt=0)
    coordinates: list[str] | None = Field(None, min_length=2, max_length=2)
    gap: int | None = Field(None, ge=0)
    test_from: Annotated[str | int | float | None, BeforeValidator(_date_as_text)] = None

    @model_validator(mode="before")
    @classmethod
    def _fill_for_method(cls, table: dict[str, Any]) -> dict[str, Any]:
        method = str(table.get("method", "kfold"))
        if method not in _KEYS or not table.keys() <= cls.model_fields.keys():
            return table  # Field validation has the better message.
        keys = _KEYS[method]
        if foreign := sorted(table.keys() - keys.keys() - {"method"}):
            raise ValueError(
                f"method {method!r} takes {', '.join(keys)}, but not {foreign[0]}. "
                "Remove the key or change the method."
            )
        filled = keys | ({"folds": 1} if "test_from" in table else {}) | table
        if missing := [key for key, value in filled.items() if value is _REQUIRED]:
            raise ValueError(f"method {method!r} needs the key {missing[0]}. Add it.")
        return filled

    @model_validator(mode="after")
    def _enough_folds(self) -> Self:
        if self.folds == 1 and self.method != "time":
            raise ValueError("one fold leaves nothing to train on. Use method = 'holdout'.")
        return self


class Tuning(Section):
    """`[tuning]`: the search inside each outer training part."""

    trials: int = Field(10, ge=0)
    folds: int = Field(3, ge=2)
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    pruner: Literal["median", "quartile", "halving", "none"] = "median"
    round_size: int = Field(4, ge=1)
    stack: int | None = Field(None, ge=1)  # Trials that train as one program.


class Saliency(Section):
    """`[saliency]`: computed only when the table is there."""

    methods: OneOrMore[SaliencyMethod] = Field(["permutation", "ruck"], min_length=1)
    runs: int = Field(20, ge=5, le=1000)
    rows: int = Field(20_000, ge=10)
    models: OneOrMore[str] | None = None
    tasks: OneOrMore[str] = Field(["*"], min_length=1)
    screen: bool = False
    shap_rows: int = Field(200, ge=5, le=100_000)
    shap_background: int = Field(50, ge=1, le=1000)

    @property
    def has_shap(self) -> bool:
        return "shap" in self.methods

    @property
    def network_methods(self) -> list[str]:
        """Those that train networks afresh and look into them."""
        return [method for method in dict.fromkeys(self.methods) if method != "shap"]

    @model_validator(mode="after")
    def _can_screen(self) -> Self:
        if self.screen and not self.network_methods:
            raise ValueError("screen needs a verdict, which shap has not. Add 'permutation'.")
        return self

    def covers(self, *names: str) -> bool:
        """Whether `tasks` matches any of a task's names."""
        return any(matches(name, given) for name in names for given in self.tasks)


class Published(Section):
    """One of `[[published]]`: a figure that the leaderboard quotes, and that is never tested."""

    model: str = Field(min_length=1)
    value: float
    citation: str = Field(min_length=1)
    protocol: str = Field(min_length=1)
    metric: str | None = None  # The leading one, if not given.
    task: str = "*"


def matches(task: str, pattern: str) -> bool:
    return task == pattern or fnmatch.fnmatchcase(task, pattern)


class Study(Section):
    """A whole study. The domain validates `data`, and each model's kind its table of `models`."""

    name: Name
    description: str = ""
    seed: int = Field(0, ge=0, lt=2**31)
    seeds: int = Field(1, ge=1)
    metric: str | None = None
    metrics: OneOrMore[str] | None = None  # To report beside the domain's own.
    final: OneOrMore[str] | None = None
    backend: Literal["tensorflow", "jax"] = "tensorflow"
    device: Literal["auto", "cpu", "gpu"] = "auto"
    quick: bool = False
    diagnostics: OneOrMore[Diagnostic] = Field(default_factory=list)
    data: Toml
    split: Toml
    tuning: Annotated[Tuning, Tuning.nested("tuning")]
    models: dict[Name, Any]
    saliency: Annotated[Saliency, Saliency.nested("saliency")] | None = None
    published: OneOrMore[Annotated[Published, Published.nested("published")]] | None = None

    @property
    def final_models(self) -> list[str]:
        """The models that are kept for `predict`: by default the first."""
        return list(self.models)[:1] if self.final is None else self.final

    def data_specs(self, spec: type[S]) -> dict[str, S]:
        """Each `[data]` table by its name, which is empty if there is only a plain one."""
        return _sections(self.data, "data", spec)

    @property
    def splits(self) -> dict[str, SplitSpec]:
        """As `data_specs`, for `[split]`. The first is the headline."""
        return _sections(self.split, "split", SplitSpec)

    def kind_of(self, model: str) -> str:
        return str(self.models[model].get("kind", model))

    def budget(self, model: str) -> int:
        return int(self.models[model].get("trials", self.tuning.trials))

    def searched(self, model: str) -> dict[str, Dimension]:
        """The settings of a model that are ranges or choices."""
        given = self.models[model].items()
        return {key: parse_dimension(value, key) for key, value in given if isinstance(value, dict)}


def _sections(table: Toml, where: str, section: type[S]) -> dict[str, S]:
    tables = named_tables(table)
    if "" in tables:
        return {"": section.parse(table, where)}
    try:
        return {check_name(n): section.parse(keys, f"{where}.{n}") for n, keys in tables.items()}
    except ValueError as error:
        raise UserError(f"{where}: {error}") from None
