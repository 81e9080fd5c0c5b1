"""The verdict on a set of scored invocations, which `score` gives as its exit code and `gate` as an object."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harnest_otel.pipeline.evaluate.case_verdicts import CaseVerdict
from harnest_otel.pipeline.evaluate.scorecard import Examples, Scorecard, labelled
from harnest_otel.pipeline.evaluate.scorer import Scored
from harnest_otel.pipeline.plan.profiles import Plan


@dataclass(slots=True, frozen=True)
class ReportedTest:
    """One criterion for one agent, or one eval case."""

    group: str
    name: str
    failure: str | None = None
    skipped: str | None = None


class RunVerdict:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.scorecard = Scorecard(plan)
        self._by_agent: dict[str, Scorecard] = defaultdict(partial(Scorecard, plan))
        self._unknown_crashes = Examples()
        self._cases: dict[tuple[tuple[Path, ...], str], CaseVerdict] = {
            (profile.settings.eval_sets, case.name): CaseVerdict(case)
            for profile in reversed(plan.profiles)
            for case in profile.goldens.eval_sets.cases
        }

    def add(self, scored: Scored) -> None:
        redacted, golden = scored.case.invocation, scored.case.golden
        self.scorecard.add(scored)
        self._by_agent["/".join(filter(None, (redacted.service, redacted.environment, redacted.agent)))].add(scored)
        if redacted.failed and not redacted.user_text and not (golden and golden.case_names):
            self._unknown_crashes.add(redacted)
        if golden:
            profile = self._plan.profile(scored.invocation)
            matched = {name: self._cases[profile.settings.eval_sets, name] for name in golden.case_names}
            for case in matched.values():
                if golden.case_id is None:
                    case.rivals = matched
                else:
                    case.add(scored, profile)

    def reasons(self) -> list[str]:
        """Why the run fails. Each reason's first line says what failed, and the others name the invocations."""
        summaries = labelled(self.scorecard.summaries())
        found = [f"{label} {summary.finding}" for label, summary in summaries if summary.fault]
        return found + [
            f"The eval case {name}: {fault}" for (_, name), case in self._cases.items() for fault in self._faults(case)
        ]

    def notes(self) -> list[str]:
        """What was left unchecked, though it does not fail the run."""
        found = [warning for profile in self._plan.profiles for warning in profile.goldens.eval_sets.warnings]
        unchecked = self.unchecked_cases()
        for ran, words in ((False, "No invocation matched"), (True, "Some turns did not run in")):
            if names := [each.case.name for each in unchecked if each.ran is ran]:
                listed = ", ".join(names[:5]) + ", …" * (len(names) > 5)
                found.append(f"{words} {len(names):,} of the {len(self._cases):,} eval cases: {listed}")
        return list(dict.fromkeys(found))

    def unchecked_cases(self) -> list[CaseVerdict]:
        """The cases that did not run in full and so have no verdict. ADK would have run them."""
        return [case for case in self._cases.values() if not case.ran_in_full and not self._faults(case)]

    def tests(self) -> Iterator[ReportedTest]:
        """Some test fails exactly when the run does, so an agent's test fails only if its criterion does."""
        failing = {summary.key for summary in self.scorecard.summaries() if summary.fault}
        for agent, scorecard in (self._by_agent or {"no invocations": self.scorecard}).items():
            for label, summary in labelled(scorecard.summaries()):
                if summary.fault and summary.key in failing:
                    yield ReportedTest(agent, label, failure=f"{label} {summary.finding}")
                elif not summary.criterion.implicit:
                    yield ReportedTest(agent, label, skipped=None if summary.scored else "It could score nothing.")
        for (_, name), case in self._cases.items():
            cause = "Some of its turns did not run." if case.ran else "Nothing matched it."
            failure = "\n".join(self._faults(case)) or None
            yield ReportedTest("eval cases", name, failure, None if case.ran_in_full or failure else cause)

    def _faults(self, case: CaseVerdict) -> list[str]:
        """Older releases of ADK record no question when the first model call fails, so no case can match that run."""
        if not case.ran and self._unknown_crashes.count:
            return [f"nothing matched it, and runs whose question is unknown ended in errors.{self._unknown_crashes}"]
        return case.faults
