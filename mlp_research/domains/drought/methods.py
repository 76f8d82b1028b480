"""A drought study's own sentences of the methods paragraph."""

from collections.abc import Iterator, Mapping
from typing import Any

from mlp_research.domains.drought.index import CLIP
from mlp_research.store.manifest import Manifest
from mlp_research.study.files import named_tables

_PET = {
    "thornthwaite": "Thornthwaite's method [@thornthwaite1948]",
    "hargreaves": "the method of Hargreaves and Samani [@hargreaves1985]",
}


def sentences(manifest: Manifest) -> Iterator[str]:
    yield from dict.fromkeys(map(_index, named_tables(manifest.study["data"]).values()))
    version = manifest.versions.get("climate-indices")
    yield (
        f"The distributions were fitted with climate-indices{f' {version}' if version else ''} on "
        f"the training years alone, and the index was bounded at \N{PLUS-MINUS SIGN}{CLIP}. A row "
        "is one month's forecast. Skill is measured against the known window, which completes the "
        "months already observed with each calibration year's weather."
    )


def _index(data: Mapping[str, Any]) -> str:
    if data["index"] == "spi":
        return (
            "The standardized precipitation index, SPI [@mckee1993], takes a gamma distribution "
            "for each calendar month's wet totals, and places a total of zero in the middle of "
            "the share of zeros."
        )
    pet = f"was taken from the column {data['pet']}"
    if data["pet"].casefold() in _PET:
        pet = f"was estimated by {_PET[data['pet'].casefold()]}"
    return (
        "The standardized precipitation evapotranspiration index, SPEI [@vicente2010], takes a "
        "log-logistic distribution for each calendar month's water balance, fitted by unbiased "
        f"probability-weighted moments [@begueria2014]. Potential evapotranspiration (PET) {pet}."
    )
