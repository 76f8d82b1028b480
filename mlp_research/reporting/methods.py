"""A methods paragraph for a paper, written from what a run did, and the works that it cites."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from mlp_research.reporting import latex
from mlp_research.reporting.comparisons import TESTS
from mlp_research.reporting.exhibits import escape_markdown, listed
from mlp_research.reporting.leaderboard import caveats
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import Results

Reference = Mapping[str, str]

_CITED = {
    "corrected_t": " [@nadeau2003]",
    "diebold_mariano": " [@diebold1995] [@harvey1997]",
    "mcnemar": " [@mcnemar1947]",
    "bootstrap": "",
}
_SAMPLERS = {
    "tpe": "the tree-structured Parzen estimator [@bergstra2011]",
    "random": "random search",
    "grid": "grid search",
}
_BACKENDS = {"tensorflow": "TensorFlow {} [@abadi2016]", "jax": "JAX {} [@bradbury2018]"}
_FEW = 4


@dataclass(frozen=True)
class Methods:
    parts: list[str]  # Text, with the key of a reference between each two.
    references: dict[str, Reference]  # The cited ones in order, then the quoted figures'.

    @classmethod
    def of(cls, results: Results, tests: pd.DataFrame, particulars: Sequence[str]) -> Self:
        """`particulars` are a domain's own sentences."""
        manifest = results.manifest
        sources = (source for task in manifest.tasks for source in task.sources)
        data = _numbered("data", [source.citation for source in sources if source.citation])
        known = tomllib.loads(Path(__file__).with_name("references.toml").read_text("utf-8")) | data
        sentences = [
            *_data(manifest, data), *particulars, *_models(manifest), *_tuning(results),
            *_scoring(results, tests), *_saliency(results), _software(manifest), *caveats(manifest),
        ]  # fmt: skip
        parts = re.split(rf" \[@({'|'.join(known)})\]", " ".join(sentences))
        quoted = [figure.citation for task in manifest.tasks for figure in task.published]
        return cls(parts, {key: known[key] for key in parts[1::2]} | _numbered("quoted", quoted))

    def numbered(self) -> str:
        numbers = {key: i for i, key in enumerate(self.references, start=1)}
        return "".join(f" [{numbers[s]}]" if i % 2 else s for i, s in enumerate(self.parts))

    def reference_list(self) -> list[str]:
        return [_in_words(reference) for reference in self.references.values()]

    def save(self, folder: Path) -> None:
        parts = list(enumerate(self.parts))
        files = {
            "methods.md": (f" [@{s}]" if i % 2 else escape_markdown(s) for i, s in parts),
            "methods.tex": (rf"~\cite{{{s}}}" if i % 2 else latex.escape(s) for i, s in parts),
            "references.bib": (_bibtex(*entry) for entry in self.references.items()),
        }
        for name, texts in files.items():
            (folder / name).write_text("".join(texts).rstrip() + "\n", encoding="utf-8")


def _data(manifest: Manifest, cited: Mapping[str, Reference]) -> Iterator[str]:
    tasks = manifest.tasks
    names = list(dict.fromkeys(source.name for task in tasks for source in task.sources))
    where = listed(names) if len(names) <= _FEW else f"{len(names)} sources"
    where += "".join(f" [@{key}]" for key in cited)
    targets = list(dict.fromkeys(task.target for task in tasks))
    what = listed(targets) if len(targets) <= _FEW else f"{len(targets)} targets"
    low, high = (extreme(task.n_rows for task in tasks) for extreme in (min, max))
    size = f"{low:,}{f' to {high:,}' * (high > low)} rows"
    size = f"{len(tasks)} tasks of {size}" if len(tasks) > 1 else size
    yield f"We predicted {what} from the data in {where} ({size})."
    splits = list(dict.fromkeys(task.split for task in tasks))
    for split in splits[:_FEW]:
        own = [task.name for task in tasks if task.split == split]
        which = listed(own) if len(own) <= _FEW else f"{len(own)} tasks"
        start = f"For {which}, models" if len(splits) > 1 else "Models"
        yield f"{start} were {split[0].lower()}{split[1:]}"
    if len(splits) > _FEW:
        yield "The other tasks' splits are listed in the report."


def _models(manifest: Manifest) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for name, model in manifest.models.items():
        names.setdefault(model.words, []).append(name)
    described = "; ".join(
        f"{listed(own)}, {'each ' * (len(own) > 1)}{w}" for w, own in names.items()
    )
    yield f"The model{'s were' if len(manifest.models) > 1 else ' was'} {described}."
    yield "All preprocessing was fitted on training rows alone."


def _tuning(results: Results) -> Iterator[str]:
    manifest, tuning = results.manifest, results.manifest.study["tuning"]
    counts = results.fits.groupby("model", sort=False)["trials"].max()
    if not counts.any():
        yield "No setting was tuned."
        return
    budgets = [
        f"{n} for {listed(list(own.index))}" for n, own in counts[counts > 0].groupby(counts)
    ]
    labels = dict.fromkeys(task.tuned_metric.label for task in manifest.tasks)
    metrics = listed([re.sub("^[A-Z](?=[a-z])", lambda m: m[0].lower(), label) for label in labels])
    n_pruned = (results.trials["state"] == "pruned").sum()
    yield (
        f"Within each training part, settings were chosen by {metrics} on up to {tuning['folds']} "
        f"inner folds, with {_SAMPLERS[tuning['sampler']]} in Optuna "
        f"{manifest.versions['optuna']} [@akiba2019] (trials: {'; '.join(budgets)})."
    )
    if n_pruned:
        yield (
            f"A {tuning['pruner']} pruner stopped {n_pruned:,} of all {len(results.trials):,} "
            "trials early."
        )
    if untuned := list(counts.index[counts == 0]):
        yield f"Nothing was tuned for {listed(untuned)}."
    yield "The best setting was then refitted on that whole part."


def _scoring(results: Results, tests: pd.DataFrame) -> Iterator[str]:
    manifest, scored = results.manifest, results.fits.dropna(subset="fold")
    if (n_seeds := manifest.study["seeds"]) > 1:
        yield f"Each score is the mean of {n_seeds} trainings with different seeds."
    kinds = ["Nadeau and Bengio's [@nadeau2003]"] * int(scored.duplicated(["task", "model"]).any())
    kinds += ["bootstrap percentiles"] * int(scored["low"].notna().any())
    if kinds:
        yield f"The 95% intervals of scores are {', or on a single test set '.join(kinds)}."
    if len(tests):
        named = ", or by ".join(TESTS[name] + _CITED[name] for name in tests["test"].unique())
        yield f"Models were compared by {named}, at 5% after Holm's correction [@holm1979]."


def _saliency(results: Results) -> Iterator[str]:
    trainings = results.details("saliency")
    if len(trainings) and len(defined := trainings.dropna(subset="value")):
        methods = [name.replace("_", " ") for name in defined["method"].unique()]
        twins = ", and judged against shuffled copies of the features [@belue1995]"
        yield (
            f"Saliency ({', '.join(methods)}) was measured for "
            f"{listed(list(defined['model'].unique()))} over {defined['run'].nunique()} trainings "
            f"on fresh splits{twins * int(defined['noise'].notna().any())}."
        )


def _software(manifest: Manifest) -> str:
    versions, backend = manifest.versions, manifest.study["backend"]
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
    return f"@{reference['type']}{{{key},\n{body}\n}}\n\n"
