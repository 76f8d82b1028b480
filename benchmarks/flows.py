"""The flow meter against nfstream, from a capture file to a CSV file, as whole processes.

    uv venv peer && uv pip install --python peer nfstream
    python benchmarks/flows.py peer/bin/python

The captures are made here. nfstream runs with dissection off, its statistics on and the same
timeouts, with one meter and with one a core, and its better time counts. The two must agree on
every flow's packets, bytes and spread of sizes.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

PEER = """
import sys
from nfstream import NFStreamer
NFStreamer(
    source=sys.argv[1], n_meters=int(sys.argv[3]), n_dissections=0, statistical_analysis=True,
    accounting_mode=1, decode_tunnels=False, active_timeout=15, idle_timeout=120,
).to_csv(sys.argv[2])
"""
# Packets, packets a conversation, and bytes captured of each.
CASES = {
    "small": (20_000, 50, 128),
    "headers": (1_000_000, 50, 128),
    "payloads": (500_000, 50, 1000),
    "short flows": (300_000, 3, 128),
    "ten times": (10_000_000, 50, 64),
}
# Our columns, and nfstream's names for them.
SHARED = {
    "packets": "bidirectional_packets",
    "bytes": "bidirectional_bytes",
    "std_size": "bidirectional_stddev_ps",
}
_BLOCK = 20_000


def write_capture(
    path: Path, n_packets: int, per_conversation: int, n_bytes: int, seed: int = 0
) -> None:
    """UDP over Ethernet at 20,000 packets a second, each second with new conversations."""
    layout = [
        ("seconds", "<u4"), ("microseconds", "<u4"), ("captured", "<u4"), ("sent", "<u4"),
        ("macs", "V12"), ("type", ">u2"), ("version", ">u2"), ("length", ">u2"), ("id", "V5"),
        ("protocol", "u1"), ("checksum", "V2"), ("addresses", ">u4", 2), ("ports", ">u2", 2),
        ("udp_length", ">u2"), ("rest", f"V{n_bytes - 40}"),
    ]  # fmt: skip
    rng, block = np.random.default_rng(seed), np.zeros(_BLOCK, layout)
    block[["captured", "type", "version", "protocol"]] = (n_bytes, 0x800, 0x4500, 17)
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, n_bytes, 1))
        for second in range(n_packets // _BLOCK):
            client = second * _BLOCK + rng.integers(_BLOCK // per_conversation, size=_BLOCK)
            is_reply = rng.random((_BLOCK, 1)) < 0.5
            block["seconds"] = 1_700_000_000 + second
            block["microseconds"] = np.sort(rng.integers(10**6, size=_BLOCK))
            block["sent"] = rng.integers(n_bytes, 1515, _BLOCK)
            block["length"], block["udp_length"] = block["sent"] - 14, block["sent"] - 34
            for name, ours, theirs in [
                ("addresses", 0x0A000000 + client // 64, 0xC0000201),
                ("ports", 40_000 + client % 64, 443),
            ]:
                pair = np.column_stack([ours, np.full(_BLOCK, theirs)])
                block[name] = np.where(is_reply, pair[:, ::-1], pair)
            file.write(block.tobytes())


def measure(*command: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and the largest process's MiB (on Linux)."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed.")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def in_order(path: Path, columns: list[str]) -> pd.DataFrame:
    return pd.read_csv(path, usecols=columns)[columns].sort_values(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", help="A Python that has nfstream.")
    parser.add_argument("--case", action="append", choices=CASES)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        capture, ours, theirs = (Path(folder, name) for name in ("a.pcap", "a.csv", "b.csv"))
        for name in arguments.case or CASES:
            write_capture(capture, *CASES[name])
            own = measure(sys.executable, "-m", "mlp_research", "flows", capture, "-o", ours)
            peer = min(
                measure(arguments.peer, "-c", PEER, capture, theirs, n_meters)
                for n_meters in {1, os.cpu_count()}
            )
            found, expected = in_order(ours, [*SHARED]), in_order(theirs, [*SHARED.values()])
            if found.shape != expected.shape or not np.allclose(found, expected):
                sys.exit(f"{name}: the two meters found different flows.")
            ratios = (peer[0] / own[0], peer[1] / own[1])
            rows.append((name, CASES[name][0], len(found), own[0], peer[0], *ratios, own[2]))
    columns = ["case", "packets", "flows", "ours s", "nfstream s", "ratio", "CPU ratio", "our MiB"]
    print(pd.DataFrame(rows, columns=columns).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
