"""Finished flows as a table. The time features have ISCX's names and its unit, microseconds."""

import socket

import numpy as np
import pyarrow as pa

from . import moments
from .arrow import numbers, row_codes, texts
from .frames import Records
from .settings import Meter
from .tracking import SERIES

# What says which flow a row is, as against how it behaved.
IDENTITY = ["capture", "start", "source", "source_port", "destination", "destination_port"]


def tabulate(flows: Records, capture: str, meter: Meter) -> pa.Table:
    same = np.zeros(len(flows), np.int64)
    columns = {
        "capture": texts([capture], same),
        "start": numbers(flows["time"]).view(pa.timestamp("ns", "UTC")),
    }
    for end in ("source", "destination"):
        columns[end] = _addresses(flows, end)
        columns[f"{end}_port"] = flows[f"{end}_port"].astype(np.int64)
    columns["protocol"] = flows["protocol"].astype(np.int64)
    for prefix, series in (("", "size"), ("forward_", "fsize"), ("backward_", "bsize")):
        columns[f"{prefix}packets"] = flows[series][:, moments.COUNT].astype(np.int64)
        columns[f"{prefix}bytes"] = flows[series][:, moments.TOTAL].astype(np.int64)
    elapsed = flows["last"] - flows["time"]
    seconds = np.where(elapsed > 0, elapsed / 1e9, np.nan)
    columns["duration"] = elapsed / 1000
    columns["flowPktsPerSecond"] = columns["packets"] / seconds
    columns["flowBytesPerSecond"] = columns["bytes"] / seconds
    for series in SERIES:
        unit = 1 if series.endswith("size") else 1000
        for name, values in moments.statistics(flows[series]).items():
            columns[f"{name}_{series}"] = values / unit
    columns["meter"] = texts([meter.signature], same)
    arrays = [numbers(c) if isinstance(c, np.ndarray) else c for c in columns.values()]
    return pa.Table.from_arrays(arrays, list(columns))


def _addresses(flows: Records, end: str) -> pa.Array:
    parts = np.column_stack([flows[f"{end}_high"], flows[f"{end}_low"], flows["version"]])
    _, first, codes = np.unique(row_codes(parts), return_index=True, return_inverse=True)
    distinct = [
        socket.inet_ntop(socket.AF_INET, low.to_bytes(4))
        if version == 4
        else socket.inet_ntop(socket.AF_INET6, high.to_bytes(8) + low.to_bytes(8))
        for high, low, version in parts[first].tolist()
    ]
    return texts(distinct, codes)
