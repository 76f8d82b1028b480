"""From packets in time order to flows. An open flow is one record, however many packets it has."""

from collections.abc import Iterator

import numpy as np

from . import moments
from .arrow import row_codes
from .frames import Ints, Mask, Records, joined
from .ordering import at_least
from .packets import ADDRESSES, ENDPOINTS
from .settings import Meter, nanoseconds

SERIES = ("fiat", "biat", "flowiat", "active", "idle", "size", "fsize", "bsize")
FLOW = np.dtype(
    [
        ("time", "i8"),  # This and the next two are its first packet's.
        ("number", "i8"),
        *ENDPOINTS,
        ("last", "i8"),
        ("last_fiat", "i8"),  # When the last packet in that direction came; -1 before any.
        ("last_biat", "i8"),
        ("burst_start", "i8"),  # Of the burst that is not yet among the `active`.
        *((name, "f8", len(moments.EMPTY)) for name in SERIES),
    ],
    align=True,
)
_FLOWS_A_PART = 2**14


def track(batches: Iterator[Records], meter: Meter) -> Iterator[Records]:
    """Flows as they time out, and then those that were still open."""
    timeout, idle = nanoseconds(meter.timeout), nanoseconds(meter.idle_timeout)
    flows = np.empty(0, FLOW)
    # Each step copies every open flow, so it takes as many packets, or a scan would be quadratic.
    while len(packets := at_least(len(flows) + 1, batches)):
        flows, is_succeeded = _advance(flows, packets, meter)
        now = packets["time"][-1]
        # A connection's latest flow stays until it falls silent, since it has the direction.
        is_cut = is_succeeded if meter.keeps_direction else flows["time"] + timeout < now
        is_over = is_cut | (flows["last"] + idle < now)
        yield from _closed(flows, np.flatnonzero(is_over))
        flows = flows.compress(~is_over)
    yield from _closed(flows, np.arange(len(flows)))


def _advance(earlier: Records, packets: Records, meter: Meter) -> tuple[Records, Mask]:
    """The `earlier` flows with `packets` added, any new flows, and which have a successor.

    A row here is a packet, or an earlier flow that stands before its conversation's packets.
    """
    conversation, is_flipped = _conversations(earlier, packets)
    order = np.argsort(conversation, kind="stable")
    is_packet = order >= len(earlier)

    def rows(of_earlier: Records, of_packets: Records) -> Ints:
        return np.concatenate([of_earlier, of_packets], dtype=np.int64)[order]

    time = rows(earlier["last"], packets["time"])
    gap = np.diff(time, prepend=0)
    deadline = np.concatenate([earlier["time"], packets["time"]]) + nanoseconds(meter.timeout)
    first_too_late = len(earlier) + np.searchsorted(packets["time"], deadline, "right")
    is_silence = gap > nanoseconds(meter.idle_timeout)
    is_start = _starts(conversation[order], order, first_too_late[order], is_silence)
    starts, owner = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    flows = _opened(earlier, packets, order[starts])

    def add(series: str, where: Mask, values: Ints) -> None:
        moments.add(flows[series], owner[where], values[where])

    size = rows(np.zeros(len(earlier), np.int64), packets["size"])
    add("size", is_packet, size)
    add("flowiat", ~is_start, gap)
    flows["last"] = np.maximum.reduceat(time, starts)

    is_first = np.diff(conversation[order], prepend=-1) != 0
    sets_direction = is_first | is_silence if meter.keeps_direction else is_start
    facing = is_flipped[order[sets_direction]][np.cumsum(sets_direction) - 1]
    is_forward = is_flipped[order] == facing
    _turn_round(flows, np.flatnonzero(~is_forward[starts]))
    for side, is_own in (("f", is_forward), ("b", ~is_forward)):
        add(f"{side}size", is_packet & is_own, size)
        seen = rows(earlier[f"last_{side}iat"], packets["time"])
        seen[is_packet & ~is_own] = -1
        own_time, own_owner = seen[seen >= 0], owner[seen >= 0]
        follows = own_owner[1:] == own_owner[:-1]
        moments.add(flows[f"{side}iat"], own_owner[1:][follows], np.diff(own_time)[follows])
        flows[f"last_{side}iat"] = np.maximum.reduceat(seen, starts)

    is_idle = ~is_start & (gap > nanoseconds(meter.activity_timeout))
    add("idle", is_idle, gap)
    bursts = np.flatnonzero(is_start | is_idle)
    began = rows(earlier["burst_start"], packets["time"])[bursts]
    is_ended = is_idle[bursts[1:]]
    lengths = time[bursts[1:] - 1] - began[:-1]
    moments.add(flows["active"], owner[bursts[1:]][is_ended], lengths[is_ended])
    flows["burst_start"] = began[np.append(~is_ended, True)]
    return flows, np.append(~is_first[starts[1:]], False)


def _turn_round(flows: Records, rows: Ints) -> None:
    for part in ("high", "low", "port"):
        source, destination = flows[f"source_{part}"], flows[f"destination_{part}"]
        source[rows], destination[rows] = destination[rows], source[rows]


def _conversations(earlier: Records, packets: Records) -> tuple[Ints, Mask]:
    """A code for each row that both directions share, and which of the two the row has."""
    field = {n: np.concatenate([earlier[n], packets[n]], dtype=np.uint64) for n, _ in ENDPOINTS}
    source = [field[name] for name in [*ADDRESSES[:2], "source_port"]]
    destination = [field[name] for name in [*ADDRESSES[2:], "destination_port"]]
    is_flipped = np.zeros(len(earlier) + len(packets), bool)
    for ours, theirs in zip(source, destination, strict=True):
        is_flipped = np.where(ours == theirs, is_flipped, ours > theirs)
    *low, low_port = np.where(is_flipped, destination, source)
    *high, high_port = np.where(is_flipped, source, destination)
    rest = field["version"] << 40 | field["protocol"] << 32 | low_port << 16 | high_port
    return row_codes(np.column_stack([*low, *high, rest])), is_flipped


def _starts(conversation: Ints, arrival: Ints, first_too_late: Ints, is_silence: Mask) -> Mask:
    """Which rows begin a flow. They are sorted by conversation and then by order of arrival."""
    n_rows = len(arrival)
    base = conversation * n_rows
    # Were a row to begin a flow, this row would begin the next.
    following = np.searchsorted(base + arrival, base + first_too_late)
    silences = np.append(np.flatnonzero(is_silence), n_rows)
    following = np.minimum(following, silences[np.cumsum(is_silence)])
    is_start, row = np.zeros(n_rows, bool), 0
    while row < n_rows:
        is_start[row] = True
        row = following.item(row)
    return is_start


def _opened(earlier: Records, packets: Records, rows: Ints) -> Records:
    """For each of `rows`, the earlier flow that it is, or an empty one that its packet begins."""
    blank = np.zeros(1, FLOW)
    for name in SERIES:
        blank[name] = moments.EMPTY
    flows = joined([earlier, blank]).take(np.minimum(rows, len(earlier)))
    new = np.flatnonzero(rows >= len(earlier))
    first = packets.take(rows[new] - len(earlier))
    for name in ("time", "number", *dict(ENDPOINTS)):
        flows[name][new] = first[name]
    return flows


def _closed(flows: Records, rows: Ints) -> Iterator[Records]:
    """Those `rows` in order of their start, in at least one part, with their last bursts ended."""
    rows = rows[np.lexsort((flows["number"][rows], flows["time"][rows]))]
    for part_rows in np.array_split(rows, 1 + len(rows) // _FLOWS_A_PART):
        part = flows.take(part_rows)
        moments.add(part["active"], np.arange(len(part)), part["last"] - part["burst_start"])
        yield part
