"""Verdicts on whole connections and captures, from the mean probabilities of their flows."""

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells

from .reading import roles

LEVELS = ["connection", "capture"]


def membership(cells: Cells, capture: str | None) -> pd.DataFrame:
    """Each flow's capture by name and its connection by number, as far as the table tells them."""
    captures = cells.labels(capture).fillna("").to_numpy() if capture else None
    found = {} if captures is None else {"capture": captures}
    if not (names := roles.find_endpoints(cells.table)):
        return pd.DataFrame(found)
    source, source_port, destination, destination_port = (cells.labels(n).fillna("") for n in names)
    both = pd.concat([source + " " + source_port, destination + " " + destination_port])
    # Sorted, since either end can send a flow's first packet.
    low, high = np.sort(pd.factorize(both)[0].reshape(2, -1), axis=0)
    keys = pd.DataFrame(found | {"low": low, "high": high})
    if protocol := cells.table.find("protocol"):
        keys["protocol"] = cells.labels(protocol).fillna("").to_numpy()
    connections = keys.groupby(list(keys), sort=False).ngroup()
    return pd.DataFrame({"connection": connections} | found)


def mean_chances(chances: Array, members: Array) -> Array:
    """For each flow, the mean of the probabilities of all flows with its entry in `members`."""
    return pd.DataFrame(chances).groupby(members).transform("mean").to_numpy()
