"""`[data]` for a drought study, and the part of it that the `spei` command shares."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from mlp_research.data.table import Spelling
from mlp_research.study.section import OneOrMore

IndexName = Literal["spei", "spi"]
Role = Literal[
    "station", "latitude", "longitude", "elevation", "date", "year", "month", "day", "day_of_year",
    "precipitation", "tmean", "tmax", "tmin",
    "radiation", "sunshine", "vapour_pressure", "dewpoint", "humidity_max", "humidity_min",
    "humidity", "wind",
]  # fmt: skip
DepthUnit = Literal[
    "mm", "0.1mm", "cm", "m", "in",
    "mm/day", "0.1mm/day", "cm/day", "m/day", "in/day", "mm/h", "mm/s"
]  # fmt: skip
Latitude = Annotated[float, Field(ge=-90, le=90)]
Elevation = Annotated[float, Field(ge=-500, le=9000)]  # In metres.
Months = Annotated[
    OneOrMore[Annotated[int, Field(ge=1, le=120)]],
    Field(min_length=1),
    AfterValidator(lambda months: sorted(set(months))),
]
PENMAN_MONTEITH = "penman-monteith"
PET_METHODS = ("thornthwaite", "hargreaves", PENMAN_MONTEITH)
_USUAL_DISTRIBUTION = {"spei": "log-logistic", "spi": "gamma"}


class Reading(Spelling):
    """How to read station files, and which index to make of them."""

    index: IndexName = "spei"
    scales: Months = Field([1, 3, 6, 12])
    # The index's usual one if not given.
    distribution: Literal["log-logistic", "gamma", "pearson3"] | None = None
    pet: str = "thornthwaite"  # One of PET_METHODS, or the name of the user's own column.
    # The first and last year of a fixed reference period.
    calibrate_from: int | None = None
    calibrate_until: int | None = None
    latitude: Latitude | dict[str, Latitude] | None = None
    elevation: Elevation | dict[str, Elevation] | None = None
    wind_height: float | None = Field(None, ge=0.5, le=100)  # In metres above the ground.
    columns: dict[Role, str] = Field(default_factory=dict)
    # Where a unit is not stated, the file may give it. Else it is mm or °C.
    precipitation_unit: DepthUnit | None = None
    temperature_unit: Literal["C", "0.1C", "F", "K"] | None = None
    missing_days: int = Field(3, ge=0, le=15)  # That a month's total may lack.
    predictors: OneOrMore[str] = Field(default_factory=list)

    @field_validator("distribution")
    @classmethod
    def _suits_the_index(cls, name: str | None, info: ValidationInfo) -> str | None:
        index = info.data.get("index", "spei")
        if name not in {None, "pearson3", usual := _USUAL_DISTRIBUTION[index]}:
            raise ValueError(f"{index.upper()} takes {usual!r} or 'pearson3', not {name!r}.")
        return name

    @field_validator("calibrate_until")
    @classmethod
    def _is_in_order(cls, last: int | None, info: ValidationInfo) -> int | None:
        first = info.data.get("calibrate_from")
        if first is not None and last is not None and last < first:
            raise ValueError(f"{last} is before calibrate_from, {first}. Swap them.")
        return last

    @property
    def family(self) -> str:
        """The distribution's name, whether or not it was given."""
        return self.distribution or _USUAL_DISTRIBUTION[self.index]

    @property
    def has_reference_period(self) -> bool:
        return self.calibrate_from is not None or self.calibrate_until is not None


class DroughtSpec(Reading):
    kind: Literal["drought"] = "drought"
    source: OneOrMore[str] = Field(min_length=1)
    leads: Months = Field([1])
    predictor_source: str | None = None  # Where `predictors` are, if not in the station files.
    pool: bool = False  # Whether one model learns from all the stations.
    interval: float = Field(0.9, gt=0, lt=1)


def setting(key: str) -> str:
    """A key as a study file and as the `spei` command spell it, for messages."""
    return f"data.{key} or --{key.replace('_', '-')}"
