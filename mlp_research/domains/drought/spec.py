"""`[data]` for a drought study, and the part of it that the `spei` command shares."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from mlp_research.data.table import Spelling
from mlp_research.study.section import OneOrMore

IndexName = Literal["spei", "spi"]
Role = Literal[
    "station", "latitude", "longitude", "date", "year", "month", "day", "day_of_year",
    "precipitation", "tmean", "tmax", "tmin",
]  # fmt: skip
DepthUnit = Literal[
    "mm", "0.1mm", "cm", "m", "in",
    "mm/day", "0.1mm/day", "cm/day", "m/day", "in/day", "mm/h", "mm/s"
]  # fmt: skip
Latitude = Annotated[float, Field(ge=-90, le=90)]
Months = Annotated[
    OneOrMore[Annotated[int, Field(ge=1, le=120)]],
    Field(min_length=1),
    AfterValidator(lambda months: sorted(set(months))),
]


class Reading(Spelling):
    """How to read station files, and which index to make of them."""

    index: IndexName = "spei"
    scales: Months = Field([1, 3, 6, 12])
    pet: str = "thornthwaite"  # Or "hargreaves", or the name of the user's own column.
    # The first and last year of a fixed reference period.
    calibrate_from: int | None = None
    calibrate_until: int | None = None
    latitude: Latitude | dict[str, Latitude] | None = None
    columns: dict[Role, str] = Field(default_factory=dict)
    # Where a unit is not stated, the file may give it. Else it is mm or °C.
    precipitation_unit: DepthUnit | None = None
    temperature_unit: Literal["C", "0.1C", "F", "K"] | None = None
    missing_days: int = Field(3, ge=0, le=15)  # That a month's total may lack.
    predictors: OneOrMore[str] = Field(default_factory=list)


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
