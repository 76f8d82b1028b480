"""What a report says and shows. A domain overrides whatever it has something better for."""

from collections.abc import Iterable

import pandas as pd

from mlp_research.reporting.comparisons import comparisons, comparisons_table, subject
from mlp_research.reporting.conclusion import verdicts
from mlp_research.reporting.exhibits import Exhibit, Table
from mlp_research.reporting.leaderboard import caveats, leaderboard_table
from mlp_research.reporting.overview import overview_table
from mlp_research.store.results import Results


class Presenter:
    """Each method works from the stored results, their leaderboard and `tests`. None trains."""

    constant_kind = "constant"  # The model that knows nothing of a row, which any should beat.
    family = "the tests of each task"  # That Holm's correction runs over.

    def untested(self, results: Results) -> list[str]:
        """Models whose leading score is fixed by definition, so that a test would mean nothing."""
        return []

    def tests(self, results: Results) -> pd.DataFrame:
        """The paired tests, as `comparisons.tested` gives them."""
        return comparisons(results, self.untested(results))

    def verdicts(self, results: Results, board: pd.DataFrame, tests: pd.DataFrame) -> list[str]:
        """The conclusion in plain words. If a baseline wins, it says so."""
        untested = set(self.untested(results)) - {subject(results.manifest)}
        return verdicts(results, board[~board["model"].isin(untested)], tests, self.constant_kind)

    def headline(self, results: Results, board: pd.DataFrame) -> Table:
        """The table that leads the page and that the terminal prints."""
        manifest = results.manifest
        is_crowded = len(manifest.tasks) > 4 and len(manifest.models) > 1
        overview = overview_table(manifest, board) if is_crowded else None
        return overview or leaderboard_table(results, board)

    def tests_table(self, results: Results, tests: pd.DataFrame) -> Table:
        return comparisons_table(tests, caveats(results.manifest))

    def exhibits(self, results: Results, board: pd.DataFrame) -> Iterable[Exhibit]:
        """The tables and figures that follow the tests."""
        from mlp_research.reporting.figures import standard_figures  # Imports matplotlib.

        return standard_figures(results, board)

    def methods(self, results: Results) -> list[str]:
        """Sentences of the domain's own for the methods paragraph."""
        return []
