"""The input of the commands that read records: trace files, or else the store."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from harnest_otel.cli.options import CUT_SHORT, Command, config_option, existing_store, store_options
from harnest_otel.cli.selection import selection_of, selection_options
from harnest_otel.model.record import Record, Selection

if TYPE_CHECKING:
    from harnest_otel.config import Config
    from harnest_otel.pipeline.evaluate.scorer import Wanted
    from harnest_otel.pipeline.plan.profiles import Plan
    from harnest_otel.store.database import Database


def record_options(command: Command) -> Command:
    """Adds the parameters that `record_source` takes."""
    for add in (
        selection_options,
        store_options,
        config_option,
        click.argument("paths", metavar="[PATH]...", nargs=-1),
    ):
        command = add(command)
    return command


@dataclass(slots=True)
class FileRecords:
    paths: tuple[str, ...]
    config: "Config"
    selection: Selection
    plan: "Plan" = field(init=False)
    """The plan that scores the records. It is there once the first has been read."""
    cut_short: bool = field(default=False, init=False)
    """Whether the judge's budget left evaluations unmade. That is known once the last record has been read."""

    def read(self, *, text: bool = False, only: "Wanted | None" = None) -> Iterator[Record]:
        """Scores the files, which calls the judge if the config has one. These records always have their text."""
        from harnest_otel.cli.input_notes import print_input_notes
        from harnest_otel.cli.terminal import console
        from harnest_otel.pipeline.evaluate.scorer import Scorer
        from harnest_otel.pipeline.files.read import read_invocations
        from harnest_otel.pipeline.files.records import score_records

        with (
            closing(Scorer(self.config, only=only)) as scorer,
            read_invocations(self.paths, self.config, parallel=True) as invocations,
        ):
            self.plan = scorer.plan
            yield from score_records(invocations, scorer, self.selection)
            print_input_notes(out := console(stderr=True), invocations)
            self.cut_short = scorer.over_budget > 0
            if self.cut_short:
                cut = f"The judge's budget cut this run short: {scorer.over_budget:,} of its evaluations were not made."
                out.print(cut, style="yellow", soft_wrap=True)


@dataclass(slots=True)
class StoredRecords:
    database: "Database"
    config: "Config"
    selection: Selection

    def read(self, *, text: bool = False, labelled: bool = False) -> Iterator[Record]:
        """Yields them by end time. With `text`, they have their text and explanations while those are kept."""
        from harnest_otel.store.records.reader import SCORES, WHOLE, read_records
        from harnest_otel.store.records.search import search_for

        with self.database.read() as transaction:
            search = replace(search_for(transaction, self.selection), labelled=labelled)
        yield from read_records(self.database, search, WHOLE if text else SCORES)


@contextmanager
def record_source(
    paths: tuple[str, ...], config_path: Path | None, data: Path | None, database: str | None, **chosen: Any
) -> Iterator[FileRecords | StoredRecords]:
    from harnest_otel.cli.terminal import sigterm_as_ctrl_c
    from harnest_otel.config import load_config

    typed = click.get_current_context().get_parameter_source
    if paths and ParameterSource.COMMANDLINE in (typed("data"), typed("database")):
        raise click.UsageError("give trace files or a store, not both")
    selection, config = selection_of(**chosen), load_config(config_path)
    with sigterm_as_ctrl_c():
        if paths:
            yield (files := FileRecords(paths, config, selection))
            click.get_current_context().meta[CUT_SHORT] = files.cut_short
        else:
            with closing(existing_store(data, database)) as store:
                yield StoredRecords(store, config, selection)
