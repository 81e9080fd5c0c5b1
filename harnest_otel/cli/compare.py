"""`harnest-otel compare`."""

import sys
from typing import Any

import click

from harnest_otel.cli.records import FileRecords, record_options, record_source
from harnest_otel.model import InputError
from harnest_otel.model.dimensions import BUILT_IN_DIMENSIONS, RELEASE
from harnest_otel.model.shares import margin_of

_EXIT_CODES = {"no_worse": 0, "worse": 1, "undecided": 3}


@click.command("compare", short_help="Say whether a release is worse than another.")
@record_options
@click.option("--baseline", metavar="VALUE", required=True, help="The release, or other value, to compare with.")
@click.option("--candidate", metavar="VALUE", required=True, help="The one in question.")
@click.option("--by", metavar="DIMENSION", default=RELEASE, show_default=True, help="What the two are values of.")
@click.option(
    "--margin", type=margin_of, default="5%", metavar="SHARE", help="How much worse is no worse.  [default: 5%]"
)
@click.option("--metric", "metrics", metavar="NAME", multiple=True, help="Only these criteria, `duration` or `cost`.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object for each agent.")
def command(
    baseline: str, candidate: str, by: str, margin: float, metrics: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Compare two values of a dimension, in the trace files at PATH or else in the store.

    Exits with 0 for no_worse, 1 for worse and 3 for undecided: the worst over the agents. The verdict stays valid
    however often it is asked for.
    """
    from harnest_otel.analysis.compare import Question, compare_agents, list_traffic, worst
    from harnest_otel.analysis.compare.criteria import Decision
    from harnest_otel.cli.compare_report import print_json, print_report

    question = Question(baseline=baseline, candidate=candidate, by=by, margin=margin, metrics=metrics)
    with record_source(**options) as source:
        if isinstance(source, FileRecords):
            # This is said before any judge is paid.
            if by not in (known := (*BUILT_IN_DIMENSIONS, *source.config.dimensions)):
                raise InputError(f"--by {by}: add it to `dimensions` in the config, or use one of {', '.join(known)}")
            compared = compare_agents(list_traffic(source.read(), by, (baseline, candidate)), question)
            question.check_metrics({name for profile in source.plan.profiles for name in profile.criteria})
            for agent in compared if source.cut_short else ():
                agent.verdict = max(agent.verdict, Decision.UNDECIDED, key=lambda verdict: verdict.rank)
                agent.notes.append("The judge's budget ran out, so some invocations were not judged.")
        else:
            from harnest_otel.pipeline.stored.compare import compare_stored

            compared = compare_stored(source.database, source.selection, question)
    if as_json:
        print_json(compared)
    else:
        print_report(compared, question)
    sys.exit(_EXIT_CODES[worst(compared).verdict])
