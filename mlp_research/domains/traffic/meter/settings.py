"""The meter's settings, which are part of what its features mean."""

import re
from dataclasses import dataclass
from typing import Self

from mlp_research.errors import UserError

_SIGNATURE = re.compile(
    r"mlp-research/(\d+) timeout=(\S+) idle_timeout=(\S+) activity_timeout=(\S+)"
)
_SHORTEST, _LONGEST = 1e-6, 1e8


@dataclass(frozen=True)
class Meter:
    """Times are in seconds."""

    timeout: float = 15.0  # A packet later than this after a flow's first starts a new flow,
    idle_timeout: float = 120.0  # and so does one later than this after its last.
    activity_timeout: float = 1.0  # A longer gap within a flow is idle time.
    # It goes up whenever a feature's definition changes. Stored models need their own version.
    meter_version: int = 2

    def __post_init__(self) -> None:
        for name, seconds in self._timeouts.items():
            if not _SHORTEST <= seconds <= _LONGEST:
                raise UserError(
                    f"{name} is {seconds:g}. Give seconds from {_SHORTEST:g} to {_LONGEST:g}."
                )
        if self.meter_version not in (1, 2):
            raise UserError(f"meter_version is {self.meter_version}. This release has 1 and 2.")

    @property
    def _timeouts(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name.endswith("timeout")}

    @property
    def keeps_direction(self) -> bool:
        """Whether a connection's flows all face one way, and not each as its first packet."""
        return self.meter_version > 1

    @property
    def signature(self) -> str:
        """For the `meter` column, by which a table of these flows is known again."""
        timeouts = (f"{name}={seconds:.15g}" for name, seconds in self._timeouts.items())
        return " ".join([f"mlp-research/{self.meter_version}", *timeouts])

    @classmethod
    def from_signature(cls, text: str) -> Self | None:
        if not (match := _SIGNATURE.fullmatch(text)):
            return None
        try:
            return cls(float(match[2]), float(match[3]), float(match[4]), int(match[1]))
        except ValueError:
            return None


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
