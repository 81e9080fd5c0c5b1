"""The pages of agreement, and of its queue of results to label."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from harnest_otel.console import api, links
from harnest_otel.console.paths import POLICY
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import TheSite
from harnest_otel.console.views.agreement import unlisted_criteria
from harnest_otel.console.views.labelling import LabellingQueue
from harnest_otel.redact import Redactor
from harnest_otel.store.opening import redaction_key
from harnest_otel.store.records import labels

QUEUE = "/agreement/queue"
_MOST_SKIPPED = 100

RowId = Annotated[int, Field(ge=1, le=2**63 - 1)]

router = APIRouter(include_in_schema=False)


class QueuePlace(BaseModel):
    """Where a person stands in a queue."""

    metric: str
    version: str = ""
    skipped: str = Field("", pattern=r"^(\d{1,18}(-\d{1,18})*)?$")
    last: RowId | None = None
    """The invocation that they labelled last, which they may take back."""

    @property
    def skipped_ids(self) -> list[int]:
        return [int(each) for each in self.skipped.split("-") if each]


class QueueAnswer(QueuePlace):
    said: Literal["good", "bad", "skip", "undo"]
    invocation: RowId | None = None
    note: str = Field("", max_length=2000, pattern=r"^[^\x00]*$")


@router.get("/agreement")
def agreement(request: Request, site: TheSite) -> Response:
    judges, ratings = api.list_agreement(site), api.get_ratings(site)
    with site.database.read() as transaction:
        return render(
            request, "agreement", judges=judges, ratings=ratings, others=unlisted_criteria(transaction, judges)
        )


@router.get(QUEUE)
def queue(request: Request, site: TheSite, place: Annotated[QueuePlace, Query()]) -> Response:
    config = site.config()
    with site.database.read() as transaction:
        own = LabellingQueue(transaction, config, place.metric, place.version)
        figures, item = own.figures(), own.next(place.skipped_ids)
    layers = (config, *(override.settings for override in config.overrides))
    rules = {each.criteria[place.metric].rule for each in layers if place.metric in each.criteria}
    rule = rules.pop() if len(rules) == 1 else None
    response = render(request, "queue", place=place, criterion=own.criterion, rule=rule, figures=figures, item=item)
    # Single keys need a script. No other page may run one.
    response.headers["content-security-policy"] = f"{POLICY}; script-src 'self'"
    return response


@router.post(QUEUE)
def answer(site: TheSite, given: Annotated[QueueAnswer, Form()]) -> Response:
    skipped, last = given.skipped_ids, given.last
    with site.database.write() as transaction:
        own = LabellingQueue(transaction, site.config(), given.metric, given.version)
        if given.said == "undo" and last:
            labels.remove(transaction, last, given.metric)
            last = None
        elif given.said == "skip" and given.invocation:
            skipped.append(given.invocation)
        elif given.said in ("good", "bad") and given.invocation:
            note = Redactor(site.config().redaction, redaction_key(transaction)).text(given.note.strip())
            own.label(given.invocation, good=given.said == "good", note=note or None)
            last = given.invocation
    place = {"skipped": "-".join(map(str, skipped[-_MOST_SKIPPED:])), "last": last}
    return RedirectResponse(links.address(QUEUE, metric=given.metric, version=given.version, **place), 303)
