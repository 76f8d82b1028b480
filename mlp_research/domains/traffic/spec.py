"""`[data]` for traffic."""

from typing import Literal

from pydantic import Field

from mlp_research.data.cells import ColumnType
from mlp_research.data.table import Spelling
from mlp_research.protocol.presentation import Presentation
from mlp_research.study.section import OneOrMore


class TrafficSpec(Presentation, Spelling):
    kind: Literal["traffic"] = "traffic"
    source: str | list[str] = Field(min_length=1)
    test_source: str | list[str] | None = None
    train_on_test: bool = False
    target: str | None = None
    positive: OneOrMore[str | int | bool] | None = None  # The classes that should raise an alarm.
    capture: str | None = None  # The column that says which capture a flow came from.
    id: str | None = None
    keep: OneOrMore[str] = Field(default_factory=list)
    drop: OneOrMore[str] = Field(default_factory=list)
    derived: bool = True
    timeout: float | None = None
    idle_timeout: float | None = None
    activity_timeout: float | None = None
    meter_version: int | None = None
    types: dict[str, ColumnType] = Field(default_factory=dict)
