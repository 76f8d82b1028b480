"""The series domain."""

from mlp_research.domain import Domain
from mlp_research.study.defaults import Defaults

from .models import KINDS
from .predicting import outlook
from .problem import TrainingSeries
from .reading.loading import load_series
from .report import LAYOUT
from .spec import SeriesSpec

DOMAIN = Domain(
    spec=SeriesSpec,
    load=load_series,
    defaults=Defaults.beside(__file__),
    description=TrainingSeries,
    predict=outlook,
    kinds=KINDS,
    layout=LAYOUT,
)
