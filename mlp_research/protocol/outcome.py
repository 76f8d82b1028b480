"""What a job gives back, in a form that the cache of fits can store."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

# How the names of an outcome's files start, unless they are tables.
FOR_RUN_FOLDER = "run:"  # One of a problem's `Files`.
FOR_MODEL = "model:"


@dataclass(frozen=True)
class Outcome:
    scores: dict[str, list[float]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    diverged: bool = False
    seconds: float = 0.0  # Of processor time.
    facts: dict[str, float] = field(default_factory=dict)  # For `fits.csv`.

    @classmethod
    def of_tables(cls, tables: Mapping[str, pd.DataFrame]) -> Self:
        return cls(files={name: table.to_parquet(index=False) for name, table in tables.items()})

    @classmethod
    def of_trials(cls, trials: Sequence["Outcome"]) -> Self:
        """Several trials' scores in one outcome, from which `trials` gets them back."""
        scores = {f"{i} {n}": v for i, own in enumerate(trials) for n, v in own.scores.items()}
        return cls(scores | {"diverged": [float(own.diverged) for own in trials]})

    def trials(self) -> list["Outcome"]:
        """Each with an equal share of the time."""
        flags = self.scores["diverged"]
        trials = [Outcome({}, {}, bool(flag), self.seconds / len(flags)) for flag in flags]
        for key, values in self.scores.items():
            position, _, name = key.partition(" ")
            if name:
                trials[int(position)].scores[name] = values
        return trials

    def tables(self) -> dict[str, pd.DataFrame]:
        named = ((name, data) for name, data in self.files.items() if ":" not in name)
        return {name: pd.read_parquet(io.BytesIO(data)) for name, data in named}

    def files_for(self, start: str) -> dict[str, bytes]:
        return {
            n.removeprefix(start): data for n, data in self.files.items() if n.startswith(start)
        }
