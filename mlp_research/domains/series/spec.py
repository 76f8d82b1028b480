"""`[data]` for a study of series."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from mlp_research.data.table import Spelling
from mlp_research.study.section import OneOrMore

MAX_HORIZON = 10_000
Horizons = Annotated[
    OneOrMore[Annotated[int, Field(ge=1, le=MAX_HORIZON)]],
    Field(min_length=1, max_length=200),
    AfterValidator(lambda steps: sorted(set(steps))),
]


class SeriesSpec(Spelling):
    kind: Literal["series"] = "series"
    source: str
    target: OneOrMore[str] = Field(min_length=1)
    # One column, or several such as a year, a month and a day. By default the only one of dates.
    time: Annotated[OneOrMore[str], Field(max_length=6)] = Field(default_factory=list)
    horizons: Horizons = Field([1])  # In steps.
    known: OneOrMore[str] = Field(default_factory=list)  # The columns that are known ahead.
    group: str | None = None  # The column that tells several series apart.
    season: int | None = Field(None, ge=2, le=100_000)  # In steps.
    duplicates: Literal["refuse", "first", "last"] = "refuse"  # Rows of one time that disagree.
    drop: OneOrMore[str] = Field(default_factory=list)
    types: dict[str, Literal["number", "category"]] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)  # Display names, by column.
    interval: float = Field(0.9, gt=0, lt=1)
