"""One task's stored findings and maps, from which its part of the report is drawn."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlp_research.domains.land_use.findings import FINDINGS
from mlp_research.domains.land_use.legend import Legend
from mlp_research.errors import UserError
from mlp_research.store.integrity import reading
from mlp_research.store.results import Results


@dataclass(frozen=True)
class Stored:
    results: Results
    task: str

    def path(self, name: str) -> Path:
        path = self.results.file(self.task, name)
        if not path.exists():
            raise UserError(f"{path} is missing. Run the study again to restore it.")
        return path

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        return self._read(FINDINGS)

    @functools.cached_property
    def legend(self) -> Legend:
        return Legend(**self.facts["legend"])

    @property
    def years(self) -> list[str]:
        """Of the observed maps."""
        return list(self.facts["areas"])

    @functools.cached_property
    def validations(self) -> dict[str, Any]:
        """By model; empty if nothing was validated."""
        is_validated = "validation" in self.facts["stages"]
        models = self.results.manifest.study["models"] if is_validated else []
        return {model: self._read(f"details/{model}_validation.json") for model in models}

    @functools.cached_property
    def projections(self) -> dict[str, Any]:
        """By final model, then by year."""
        models = self.results.manifest.study["final"]
        return {model: self._read(f"details/{model}_projection.json") for model in models}

    def _read(self, name: str) -> Any:
        with reading(path := self.path(name)):
            return json.loads(path.read_bytes())
