"""What Draper-Gil et al. (2016) report for the ISCX files."""

from mlp_research.data.cards import cards
from mlp_research.data.sources import Source
from mlp_research.study.schema import Published

_PROTOCOL = "Weka, random 10 folds, the 23 published features"
_BY_CLASS = f"{_PROTOCOL}; the precision of one class, as in the scores by class"
_PRECISION = {
    "A1/TimeBasedFeatures-Dataset-15s-VPN.arff": [
        ("C4.5, VPN", 0.890, _BY_CLASS),
        ("C4.5, Non-VPN", 0.906, _BY_CLASS),
        ("kNN, VPN", 0.848, _BY_CLASS),
        ("kNN, Non-VPN", 0.846, _BY_CLASS),
    ],
    "A2/TimeBasedFeatures-Dataset-15s-NO-VPN.arff": [("C4.5", 0.89, _PROTOCOL)],
    "A2/TimeBasedFeatures-Dataset-15s-VPN.arff": [("C4.5", 0.84, _PROTOCOL)],
    "B/TimeBasedFeatures-Dataset-15s.arff": [
        ("C4.5", 0.783, f"{_PROTOCOL}; the best of four flow timeouts"),
        ("kNN", 0.711, f"{_PROTOCOL}; the best of four flow timeouts"),
    ],
}


def published_for(source: Source) -> list[Published]:
    """Known by the file's checksum, whatever its name."""
    card = cards()["iscx-vpn"]
    return [
        Published(
            model=model, metric="precision", value=value, citation=card.citation, protocol=protocol
        )
        for file, figures in _PRECISION.items()
        if card.files[file].sha256 == source.sha256
        for model, value, protocol in figures
    ]
