"""What a run prints."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import rich.box
import rich.progress
import rich.table
from rich.console import Console

from mlp_research.networks.devices import cuda_extra, has_driver
from mlp_research.reporting.layout import Layout
from mlp_research.reporting.leaderboard import caveats, partial_grids
from mlp_research.reporting.report import Report
from mlp_research.store.manifest import Manifest

_MAX_TASKS = 4
_MAX_REMARKS = 40
_MAX_ROWS = 60
# In a notebook too, where each line would otherwise become an output of its own.
_PLAIN: dict[str, Any] = dict.fromkeys(["markup", "emoji", "highlight", "force_jupyter"], False)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The study carries on when nothing reads its output. Rich would exit without a word."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Terminal:
    def __init__(self, quiet: bool) -> None:
        self._out = _Console(quiet=quiet, force_interactive=sys.stdout.isatty(), **_PLAIN)

    def say(self, text: str, style: str | None = None) -> None:
        self._out.print(text, style=style, soft_wrap=True)

    def warn(self, text: str) -> None:
        _Console(stderr=True, **_PLAIN).print(text, style="yellow", soft_wrap=True)

    def introduce(self, manifest: Manifest) -> None:
        said: list[str] = []
        tasks = manifest.fitted_tasks
        for task in tasks[:_MAX_TASKS]:
            # What the splits of one problem have in common is said once.
            notes, said = [] if task.notes == said else task.notes, task.notes
            self.say(task.name, "bold")
            self.say("\n".join(f"  {line}" for line in [*notes, task.split]))
        if len(tasks) > _MAX_TASKS:
            self.say(f"... and {len(tasks) - _MAX_TASKS} more tasks.")
        remarks = list(dict.fromkeys(line for task in manifest.tasks for line in task.remarks))
        for remark in remarks[:_MAX_REMARKS]:
            self.say(remark)
        if len(remarks) > _MAX_REMARKS:
            self.say(f"... and {len(remarks) - _MAX_REMARKS} more notes, in manifest.json.")
        for finding in manifest.findings or []:
            self.say(f"Audit: {finding}", "yellow")
        for caveat in partial_grids(manifest):
            self.say(caveat, "yellow")
        if manifest.device != "cpu":
            tuning = manifest.study.tuning
            self.say(
                f"Networks train on {manifest.device}, which has room for {tuning.stack} "
                f"trials at once; tuning.round_size is {tuning.round_size}."
            )
        elif manifest.networks and manifest.study.device == "auto" and has_driver():
            extra = cuda_extra(manifest.study.backend)
            self.say(
                f"Training on the CPU. To use this machine's GPU, install the extra {extra!r}."
            )

    @contextlib.contextmanager
    def progress(self, steps: Iterable[tuple[str, int]]) -> Iterator[Callable[[str], None]]:
        """A bar for each model. Gives the function that advances one by a step."""
        totals: Counter[str] = Counter()
        for model, count in steps:
            totals[model] += count
        done: Counter[str] = Counter()
        bars = rich.progress.Progress(
            "{task.description}",
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            console=self._out,
            refresh_per_second=2,
            transient=True,
            disable=self._out.quiet or not self._out.is_interactive,
        )
        ids = {model: bars.add_task(model, total=total) for model, total in totals.items()}

        def advance(model: str) -> None:
            done[model] += 1
            bars.advance(ids[model])
            # A log file gets a line at each tenth in place of the bars.
            if bars.disable and 10 * done.total() % totals.total() < 10:
                self.say(f"{done.total()} of {totals.total()} trials and fits done")

        with bars:
            yield advance

    def conclude(self, report: Report, layout: Layout) -> None:
        table = layout.leading_table(report)
        if len(table.shown) <= _MAX_ROWS:
            columns = dict(zip(table.shown, table.is_numeric, strict=True))
            # Where the terminal is narrow, the secondary metrics give way, last first.
            while len(columns) > 6 and self._out.width < sum(
                max(len(name), table.shown[name].str.len().max()) + 2 for name in columns
            ):
                del columns[list(columns)[-3]]
            shown = rich.table.Table(
                box=rich.box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False
            )
            for name, is_numeric in columns.items():
                shown.add_column(name, justify="right" if is_numeric else "left")
            for row in table.shown[list(columns)].to_numpy():
                shown.add_row(*row)
            self._out.print("", shown, "")
        for line in [*layout.conclusion(report), *caveats(report.manifest)]:
            self.say(line)
        self.say(f"Report: {report.results.folder / 'report.html'}")
