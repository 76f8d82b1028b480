"""The methods paragraph's sentences on the index and its trends."""

from collections.abc import Iterator

from mlp_research.reporting.report import Report

from ..index import CLIP
from ..pet import HOT
from ..spec import PENMAN_MONTEITH, DroughtSpec

_PET = {
    "thornthwaite": f"Thornthwaite's formula [@thornthwaite1948], above {HOT} °C too",
    "hargreaves": "the method of Hargreaves and Samani [@hargreaves1985]",
    PENMAN_MONTEITH: "the FAO 56 Penman-Monteith equation [@allen1998], with that paper's "
    "estimates for any missing radiation, humidity or wind",
}
_PEARSON3 = "a Pearson type III distribution, fitted by L-moments,"


def sentences(report: Report) -> Iterator[str]:
    specs = report.manifest.study.data_specs(DroughtSpec).values()
    yield from dict.fromkeys(map(_index, specs))
    version = report.manifest.versions.get("climate-indices", "")
    yield from dict.fromkeys(_calibration(spec, version) for spec in specs)
    yield (
        "Trends are Sen's slopes [@sen1968] of the index's yearly means, with the Mann-Kendall "
        "test [@mann1945]. Its variance was corrected by Hamed and Rao's formula [@hamed1998] for "
        "a first-order autoregression, and its p-values were adjusted over the stations "
        "[@benjamini1995]."
    )
    yield (
        "A row is one month's forecast. Skill is measured against the known window, which "
        "completes the months already observed with each calibration year's weather."
    )


def _index(spec: DroughtSpec) -> str:
    is_pearson3 = spec.family == "pearson3"
    if spec.index == "spi":
        family = _PEARSON3 if is_pearson3 else "a gamma distribution"
        return (
            f"The standardized precipitation index, SPI [@mckee1993], takes {family} for each "
            "calendar month's wet totals, and places a total of zero in the middle of the share "
            "of zeros."
        )
    pet = f"was taken from the column {spec.pet}"
    if spec.pet.casefold() in _PET:
        pet = f"was estimated by {_PET[spec.pet.casefold()]}"
    family = _PEARSON3
    if not is_pearson3:
        family = (
            "a log-logistic distribution, fitted by unbiased probability-weighted moments "
            "[@begueria2014],"
        )
    return (
        "The standardized precipitation evapotranspiration index, SPEI [@vicente2010], takes "
        f"{family} for each calendar month's water balance. Potential evapotranspiration (PET) "
        f"{pet}."
    )


def _calibration(spec: DroughtSpec, version: str) -> str:
    library = f" with climate-indices {version}".rstrip() if spec.family == "pearson3" else ""
    ends = {"from": spec.calibrate_from, "until": spec.calibrate_until}
    period = " ".join(f"{word} {year}" for word, year in ends.items() if year is not None)
    return (
        f"The distributions were fitted{library} on the training years {period or 'alone'}, and "
        f"the index was bounded at \N{PLUS-MINUS SIGN}{CLIP}."
    )
