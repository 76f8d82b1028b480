"""The drought domain."""

from mlp_research.domain import Domain
from mlp_research.study.defaults import Defaults

from .models import KINDS
from .predicting import outlook
from .reading.loading import load_drought
from .report import LAYOUT
from .spec import DroughtSpec
from .training_record import TrainingRecord

DOMAIN = Domain(
    spec=DroughtSpec,
    load=load_drought,
    defaults=Defaults.beside(__file__),
    description=TrainingRecord,
    predict=outlook,
    kinds=KINDS,
    layout=LAYOUT,
    requires=["climate-indices"],
)
