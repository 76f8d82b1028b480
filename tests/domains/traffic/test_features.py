"""The flows' features, against values worked out without the meter."""

import statistics
import tracemalloc
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlp_research.domains.traffic.captures import flows
from mlp_research.domains.traffic.meter import files, ordering, tracking

A, B, V6 = "10.0.0.9", "10.0.0.2", ("2001:db8::1", "2001:db8::2")
MS = 10**6


@pytest.fixture(scope="module")
def meter(tmp_path_factory, build):
    path = tmp_path_factory.mktemp("captures") / "a.pcap"

    def measure(records, batch=ordering.BATCH, **timeouts):
        path.write_bytes(build.pcap(records))
        with (
            mock.patch.object(ordering, "BATCH", batch),
            mock.patch.object(ordering, "_PIECES_A_BATCH", min(64, -(-batch // 2))),
            mock.patch.object(files, "CHUNK_BYTES", 64 * batch),
        ):
            return flows(path, **timeouts)

    return measure


def test_one_flow_worked_out_on_paper(meter, build):
    def packet(is_forward, size):
        return build.ip(A, B, (5, 6), size) if is_forward else build.ip(B, A, (6, 5), size)

    sent = [(0, 1, 100), (100, 0, 200), (400, 1, 300), (2400, 0, 400), (3000, 1, 500)]
    [flow] = meter([(ms * MS, packet(*rest)) for ms, *rest in sent]).to_dict("records")
    assert (flow["source"], flow["source_port"], flow["destination"]) == (A, 5, B)
    expected = {"duration": 3e6, "flowPktsPerSecond": 5 / 3, "flowBytesPerSecond": 500}
    expected |= {"packets": 5, "forward_packets": 3, "forward_bytes": 900, "backward_bytes": 600}
    for series, values in {
        "fiat": (4e5, 26e5, 15e5, 11e5 * 2**0.5),
        "biat": (23e5, 23e5, 23e5, 0),
        "flowiat": (1e5, 20e5, 7.5e5, 1e5 * (221 / 3) ** 0.5),
        "active": (4e5, 6e5, 5e5, 1e5 * 2**0.5),
        "idle": (20e5, 20e5, 20e5, 0),
        "size": (100, 500, 300, 25_000**0.5),
        "fsize": (100, 500, 300, 200),
        "bsize": (200, 400, 300, 100 * 2**0.5),
    }.items():
        names = [f"{name}_{series}" for name in ("min", "max", "mean", "std")]
        expected |= dict(zip(names, values, strict=True))
    assert {name: flow[name] for name in expected} == pytest.approx(expected)


def one_at_a_time(packets, timeout, idle_timeout, activity_timeout, version):
    """The definitions in docs/traffic.md. A packet is (microseconds, port, direction, size)."""
    found, current, forward = [], {}, {}
    for packet in sorted(packets, key=lambda packet: packet[0]):
        time, flow = packet[0], current.get(packet[1])
        if not flow or time - flow[0][0] > timeout or time - flow[-1][0] > idle_timeout:
            if version == 1 or not flow or time - flow[-1][0] > idle_timeout:
                forward[packet[1]] = packet[2]
            found.append((flow := [], forward[packet[1]]))
            current[packet[1]] = flow
        flow.append(packet)
    for flow, way in found:
        sides = {"f": [p for p in flow if p[2] == way], "": flow}
        sides["b"] = [p for p in flow if p[2] != way]
        series = {f"{side}size": [p[3] for p in own] for side, own in sides.items()}
        for side, own in sides.items():
            series[f"{side or 'flow'}iat"] = [b[0] - a[0] for a, b in pairwise(own)]
        series["idle"] = [gap for gap in series["flowiat"] if gap > activity_timeout]
        series["active"] = [0]
        for gap in series["flowiat"]:
            if gap > activity_timeout:
                series["active"].append(0)
            else:
                series["active"][-1] += gap
        row = {"packets": len(flow), "duration": flow[-1][0] - flow[0][0]}
        row["source"] = A if way == 1 else B
        row["source_port"] = flow[0][1] if way == 1 else 443
        for name, values in series.items():
            deviation = statistics.stdev(values) if len(values) > 1 else 0
            own = [min(values), max(values), np.mean(values), deviation] if values else [np.nan] * 4
            row |= {
                f"{s}_{name}": x for s, x in zip(("min", "max", "mean", "std"), own, strict=True)
            }
        yield (flow[0][0], flow[0][1]), row


PACKETS = st.tuples(
    st.integers(0, 60), st.integers(1, 3), st.sampled_from([1, -1]), st.integers(28, 90)
)


@pytest.mark.parametrize("version", [1, 2])
@given(
    st.lists(PACKETS, min_size=20, max_size=60),
    st.tuples(st.integers(5, 70), st.integers(3, 20), st.integers(1, 5)),
    st.sampled_from([1, 4, 9, 1000]),
)
def test_packets_in_any_order_and_batches_give_the_defined_features(
    meter, build, version, packets, limits, batch
):
    records = [
        (time * 1000, build.ip(*(A, B)[::way], (port, 443)[::way], size))
        for time, port, way, size in packets
    ]
    names = ("timeout", "idle_timeout", "activity_timeout")
    timeouts = {name: x / 1e6 for name, x in zip(names, limits, strict=True)}
    found = meter(records, batch, meter_version=version, **timeouts)
    expected = dict(one_at_a_time(packets, *limits, version))
    assert len(found) == len(expected)
    for flow in found.to_dict("records"):
        row = expected.pop(
            (flow["start"].microsecond, min(flow["source_port"], flow["destination_port"]))
        )
        assert {name: flow[name] for name in row} == pytest.approx(row, nan_ok=True)


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize("ends", [(A, B), V6, V6[::-1]])
def test_a_connection_keeps_its_direction_until_it_falls_silent(meter, build, ends, batch):
    there, back = build.ip(*ends, (5, 6)), build.ip(*ends[::-1], (6, 5))
    other = build.ip(*ends, (7, 8))
    sent = [(0, there), (20, back), (50, other), (60, other), (100, back), (300, back)]
    found = meter([(seconds * 1000 * MS, packet) for seconds, packet in sent], batch)
    found = found[found["source_port"] < 7].sort_values("start")
    assert found["source"].tolist() == [ends[0]] * 3 + [ends[1]]
    assert found["backward_packets"].tolist() == [0, 1, 1, 0]


def test_what_tells_flows_apart(meter, build):
    hop_by_hop = b"\x3c\x00" + bytes(6) + b"\x06\x01" + bytes(14)
    packets = [
        build.ip(A, B, protocol=6),
        build.ip(A, B, protocol=6, extensions=b"\x01" * 8),
        build.ip(A, B, protocol=17),
        build.ip(A, A, (1, 2)),
        build.ip(A, A, (2, 1)),
        # ICMP and ESP have no ports, whatever their first bytes are.
        build.ip(A, B, (1, 2), protocol=1),
        build.ip(B, A, (3, 4), protocol=1),
        build.ip(A, B, (5, 6), protocol=50),
        build.ip(*V6, protocol=6),
        build.ip(*V6, extensions=hop_by_hop, first_header=0),
        build.ip("::a00:9", "::a00:2", protocol=6),
    ]
    found = meter([(i * MS, packet) for i, packet in enumerate(packets)])
    columns = ["protocol", "source_port", "forward_packets", "backward_packets"]
    assert found[columns].to_numpy().tolist() == [
        [6, 1000, 2, 0], [17, 1000, 1, 0], [17, 1, 1, 1], [1, 0, 1, 1], [50, 0, 1, 0],
        [6, 1000, 2, 0], [6, 1000, 1, 0],
    ]  # fmt: skip


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize("ends", [(A, B), V6])
def test_fragments_join_their_datagrams_flow(meter, build, ends, batch):
    def piece(number, offset, port=None):
        return build.ip(*ends, port and (port, 53), fragment=(number, offset, offset < 20))

    packets = [
        piece(7, 0, 1), piece(7, 10), piece(7, 20),
        piece(8, 20), piece(8, 0, 2),  # The first comes last.
        piece(9, 20),  # Its first was lost.
    ]  # fmt: skip
    reused = [(5000 * MS, piece(7, 0, 3)), (5001 * MS, piece(7, 20))]
    found = meter([(i * MS, packet) for i, packet in enumerate(packets)] + reused, batch)
    assert found.set_index("source_port")["packets"].to_dict() == {1: 3, 2: 2, 0: 1, 3: 2}


def test_a_length_left_to_the_network_card_is_the_frames(meter, build):
    packet = build.ip(size=3000)
    assert meter([(0, packet[:2] + bytes(2) + packet[4:])])["bytes"].tolist() == [3000]


def test_work_grows_in_step_with_the_flows_that_stay_open(meter, build):
    scan = [(port * 1000, build.ip(ports=(port, 1), size=28)) for port in range(2000)]
    with mock.patch.object(tracking, "_advance", wraps=tracking._advance) as advance:
        assert meter(scan, 20)["source_port"].tolist() == list(range(2000))
    assert sum(len(call.args[0]) for call in advance.call_args_list) < 3 * len(scan)


def test_memory_does_not_grow_with_the_packets_of_a_flow(tmp_path, build, monkeypatch):
    monkeypatch.setattr(ordering, "BATCH", 4096)
    monkeypatch.setattr(ordering, "_PIECES_A_BATCH", 4)
    monkeypatch.setattr(ordering, "_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(files, "CHUNK_BYTES", 2**16)
    content, peaks = build.pcap([(0, build.ip(size=28))]), []
    for count in (10_000, 60_000):
        (tmp_path / "a.pcap").write_bytes(content[:24] + content[24:] * count)
        tracemalloc.start()
        assert flows(tmp_path / "a.pcap")["packets"].tolist() == [count]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
