"""The methods section of a paper, written from what a run did, and the works that it cites."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mlp_research.reporting import latex, network_words, procedures
from mlp_research.reporting.cohorts import COHORTS
from mlp_research.reporting.exhibits import escape_markdown
from mlp_research.reporting.layout import Layout
from mlp_research.reporting.leaderboard import caveats
from mlp_research.reporting.report import Report
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import Results
from mlp_research.wording import listed

Reference = Mapping[str, str]

_BACKENDS = {"tensorflow": "TensorFlow {} [@abadi2016]", "jax": "JAX {} [@bradbury2018]"}
_FEW = 4


@dataclass(frozen=True)
class Methods:
    paragraphs: dict[str, list[str]]  # By heading: text, with a reference's key between each two.
    references: dict[str, Reference]  # The cited ones in order, then the quoted figures'.

    @classmethod
    def of(cls, report: Report, layout: Layout) -> Self:
        results, manifest = report.results, report.manifest
        sources = (source for task in manifest.tasks for source in task.sources)
        data = _numbered("data", [source.citation for source in sources if source.citation])
        known = dict(data)
        for path in filter(None, [Path(__file__).with_name("references.toml"), layout.references]):
            known |= tomllib.loads(path.read_text("utf-8"))
        sentences = {
            "Data": [*_data(manifest, data), *layout.methods(report)],
            "Models": [*_models(results), *network_words.architectures(results.as_fitted())],
            "Tuning": [*procedures.tuning(results), *network_words.ranges(results)],
            "Evaluation": [*procedures.scoring(report), *procedures.calibrating(report)],
            "Explanation": [*procedures.saliency(results), *procedures.shap(results)],
            "Software": [_software(manifest), *caveats(manifest)],
        }
        citation = rf" \[@({'|'.join(known)})\]"
        paragraphs = {
            k: re.split(citation, " ".join(text)) for k, text in sentences.items() if text
        }
        cited = {key: known[key] for parts in paragraphs.values() for key in parts[1::2]}
        quoted = [figure.citation for task in manifest.tasks for figure in task.published]
        return cls(paragraphs, cited | _numbered("quoted", quoted))

    def written(
        self, cite: Callable[[str], str], escape: Callable[[str], str] = str
    ) -> dict[str, str]:
        return {
            heading: "".join(cite(s) if i % 2 else escape(s) for i, s in enumerate(parts))
            for heading, parts in self.paragraphs.items()
        }

    def numbered(self) -> dict[str, str]:
        return self.written(lambda key: f" [{list(self.references).index(key) + 1}]")

    def reference_list(self) -> list[str]:
        return [_in_words(reference) for reference in self.references.values()]

    def save(self, folder: Path) -> None:
        files = {
            "methods.md": self.written(" [@{}]".format, escape_markdown).values(),
            "methods.tex": self.written(r"~\cite{{{}}}".format, latex.escape).values(),
            "references.bib": [_bibtex(*entry) for entry in self.references.items()],
        }
        for name, texts in files.items():
            (folder / name).write_text("\n\n".join(texts) + "\n", encoding="utf-8")


def _data(manifest: Manifest, cited: Mapping[str, Reference]) -> Iterator[str]:
    tasks = manifest.tasks
    names = list(dict.fromkeys(source.name for task in tasks for source in task.sources))
    where = listed(names) if len(names) <= _FEW else f"{len(names)} sources"
    where += "".join(f" [@{key}]" for key in cited)
    targets = list(dict.fromkeys(task.label(task.target) for task in tasks))
    what = listed(targets) if len(targets) <= _FEW else f"{len(targets)} targets"
    low, high = (extreme(task.n_rows for task in tasks) for extreme in (min, max))
    size = f"{low:,} to {high:,} rows" if high > low else f"{low:,} rows"
    size = f"{len(tasks)} tasks of {size}" if len(tasks) > 1 else size
    if [task.key.problem.get("cohort") for task in tasks] == list(COHORTS):
        n_external = tasks[1].n_rows - tasks[0].n_rows
        size = (
            f"{tasks[0].n_rows:,} rows for development and {n_external:,} for external validation"
        )
    yield f"We predicted {what} from the data in {where} ({size})."
    yield from dict.fromkeys(s.preparation for t in tasks for s in t.sources if s.preparation)
    splits = list(dict.fromkeys(task.split for task in tasks))
    for split in splits[:_FEW]:
        alike = [task.name for task in tasks if task.split == split]
        which = listed(alike) if len(alike) <= _FEW else f"{len(alike)} tasks"
        which += " validation" if which in COHORTS else ""
        start = f"For {which}, models" if len(splits) > 1 else "Models"
        yield f"{start} were {split[0].lower()}{split[1:]}"
    if len(splits) > _FEW:
        yield "The other tasks' splits are listed in the report."


def _models(results: Results) -> Iterator[str]:
    manifest, names = results.manifest, dict[str, list[str]]()
    for name, model in manifest.models.items():
        names.setdefault(model.words, []).append(name)
    described = "; ".join(f"{words} (called {listed(alike)})" for words, alike in names.items())
    yield f"The model{'s were' if len(manifest.models) > 1 else ' was'} {described}."
    if len(manifest.imported) < len(manifest.models):
        whose = " of the models that were trained here" if manifest.imported else ""
        yield f"All preprocessing{whose} was fitted on training rows alone."
    if weights := list(dict.fromkeys(task.weight for task in manifest.tasks if task.weight)):
        yield f"Rows were weighted by {listed(weights)}, in training and in scores."
    for targets in dict.fromkeys(tuple(task.joint) for task in manifest.tasks if task.joint):
        if manifest.networks:
            yield (
                f"Each network learnt {listed(targets)} together, and was tuned on all of them, "
                "standardised. A baseline had a model for each."
            )
    fits = results.fits
    if "is_calibrated" in fits and len(calibrated := fits[fits["is_calibrated"] == 1]):
        yield (
            f"The class probabilities of {listed(list(calibrated['model'].unique()))} come from "
            "margins by Platt scaling [@platt1999], fitted on folds of the training rows."
        )


def _software(manifest: Manifest) -> str:
    versions, backend = manifest.versions, manifest.study.backend
    used = [f"scikit-learn {versions['scikit-learn']} [@pedregosa2011]"]
    if manifest.networks:
        keras = f"Keras {versions['keras']} [@chollet2015]"
        used.insert(0, f"{keras} on {_BACKENDS[backend].format(versions[backend])}")
    return (
        f"The study ran in mlp-research {versions['mlp-research']} with {listed(used)}, "
        f"with seed {manifest.seed} (device: {manifest.device})."
    )


def _numbered(prefix: str, citations: Sequence[str]) -> dict[str, Reference]:
    """Citations that are known only as text."""
    return {
        f"{prefix}{i}": {"type": "misc", "key": f"{prefix}{i}", "note": text.rstrip(".")}
        for i, text in enumerate(dict.fromkeys(citations), start=1)
    }


def _in_words(reference: Reference) -> str:
    if "note" in reference:
        return f"{reference['note']}."
    surnames = [author.partition(",")[0] for author in reference["author"].split(" and ")]
    venue = reference.get("journal") or reference.get("booktitle")
    where = f" {venue} {reference.get('volume', '')}".rstrip() + "." if venue else ""
    return f"{listed(surnames)} ({reference['year']}). {reference['title']}.{where}"


def _bibtex(key: str, reference: Reference) -> str:
    fields = {name: latex.escape(text) for name, text in reference.items() if name != "type"}
    if "title" in fields:
        fields["title"] = f"{{{fields['title']}}}"  # Keeps its capitals.
    body = ",\n".join(f"  {name} = {{{text}}}" for name, text in fields.items())
    return f"@{reference['type']}{{{key},\n{body}\n}}"
