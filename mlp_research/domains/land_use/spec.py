"""`[data]` for land use."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mlp_research.study.section import OneOrMore, Section


def _text_keys(table: object) -> object:
    """TOML's keys are always text, but a study written in Python may have numbers."""
    return {str(key): v for key, v in table.items()} if isinstance(table, dict) else table


def _by_year(files: dict[str, str]) -> dict[str, str]:
    if wrong := [key for key in files if not key.isdecimal() or key != str(int(key))]:
        raise ValueError(f"{wrong[0]!r} is not a year. Write, say, {{ 2000 = 'a.tif', ... }}.")
    return dict(sorted(files.items(), key=lambda item: int(item[0])))


Keyed = Annotated[dict[str, str], BeforeValidator(_text_keys)]
Dated = Annotated[Keyed, AfterValidator(_by_year)]
DemandUnit = Literal["cells", "hectares", "km2", "percent"]


class LandUseSpec(Section):
    kind: Literal["land-use"] = "land-use"
    maps: Dated
    legend: str | Keyed | None = None
    nodata: OneOrMore[int] = Field(default_factory=list)
    drivers: dict[str, Dated | str] = Field(default_factory=dict)
    categorical: OneOrMore[str] = Field(default_factory=list)
    windows: OneOrMore[int] = Field(default_factory=lambda: [3, 7, 21, 63, 189])
    sample: int = Field(60_000, ge=100, le=2_000_000)
    block: int | None = Field(None, ge=1)
    calibration: Annotated[list[int], Field(min_length=2, max_length=2)] | None = None
    quantity: Literal["calibration", "all", "trend"] = "calibration"  # What sets the demand.
    # By class, those that it may become. A class that is not listed never changes.
    transitions: Annotated[dict[str, OneOrMore[str | int]], BeforeValidator(_text_keys)] | None = (
        None
    )
    project_to: OneOrMore[int] | None = None
    step: int | None = Field(None, ge=1)
    matrix: str | None = None
    matrix_years: int | None = Field(None, ge=1)
    demand: str | None = None
    demand_unit: DemandUnit | None = None
    protected: str | None = None
    incentives: Keyed = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.maps) < 2:
            raise ValueError("maps needs two years to project, and three to validate. Add one.")
        last = max(map(int, self.maps))
        if early := [year for year in self.project_to or [] if year <= last]:
            raise ValueError(f"project_to has {early[0]}. Give years after the last map, {last}.")
        if unknown := [name for name in self.categorical if name not in self.drivers]:
            raise ValueError(f"categorical names {unknown[0]!r}, which is not among the drivers.")
        if any(size % 2 == 0 or not 3 <= size <= 511 for size in self.windows):
            raise ValueError("windows must be odd numbers of cells, from 3 to 511.")
        if self.calibration and (
            self.calibration[0] >= self.calibration[1]
            or not set(map(str, self.calibration)) <= self.maps.keys()
        ):
            raise ValueError("calibration must be the years of two maps, the earlier first.")
        if self.matrix and self.quantity != "calibration":
            raise ValueError("matrix and quantity both set the amount of change. Remove one.")
        if self.demand_unit and not self.demand:
            raise ValueError("demand_unit is the unit of your own demand. Add the key demand.")
        if self.matrix_years and not self.matrix:
            raise ValueError("matrix_years is the span of your own matrix. Add the key matrix.")
        return self
