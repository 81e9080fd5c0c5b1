"""What drift detection needs of an invocation and its results."""

from collections.abc import Mapping, Sequence
from zlib import crc32

from harnest_otel.model import Backend, Criterion, Invocation, Result, Scope
from harnest_otel.model.drift import Observation, Operation, Reading, SliceKind
from harnest_otel.sampling import upstream_probability

MAX_SLICES = 16
MAX_SLICE_LENGTH = 120

_VERSION, _MODEL, _PROMPT, _TOOL = (f"{kind}=" for kind in SliceKind)


def observations(
    invocation: Invocation, criteria: Mapping[str, Criterion], results: Sequence[Result], *, first: bool
) -> Observation | None:
    """`first` is true once for each invocation, at assembly. None when there is nothing to watch."""
    readings = []
    for result in results:
        criterion = criteria.get(result.metric)
        if result.score is None or criterion is None or (bounds := criterion.info.range) is None:
            continue
        readings.append(
            Reading(
                result.metric,
                result.version,
                result.score,
                bounds[0],
                bounds[1],
                None if result.threshold is None else result.score < result.threshold,
                1 / result.probability,
                criterion.info.backend is Backend.SCREEN,
                criterion.info.scope is Scope.CONVERSATION,
            )
        )
    if not readings and not first:
        return None
    conversation = invocation.conversation_id
    return Observation(
        invocation.trace_id,
        invocation.span_id,
        invocation.end_ns / 1e9,
        crc32(conversation.encode()) if conversation else None,
        _slices(invocation),
        tuple(readings),
        _operation(invocation) if first else None,
    )


def _operation(invocation: Invocation) -> Operation:
    weight = 1 / upstream_probability(invocation.trace_state)
    if invocation.complete:
        return Operation(invocation.failed, invocation.duration_seconds, invocation.cost_usd, weight)
    # With spans missing, its duration and cost are too low, and only a failure is certain.
    return Operation(invocation.failed or None, None, None, weight)


def _slices(invocation: Invocation) -> tuple[str, ...]:
    names = []
    if invocation.service_version:
        names.append(_VERSION + invocation.service_version)
    if invocation.instructions_hash:
        names.append(_PROMPT + invocation.instructions_hash)
    names += [_MODEL + call.model for call in invocation.model_calls if call.model]
    names += [_TOOL + call.name for call in invocation.tool_calls]
    return tuple(dict.fromkeys([name[:MAX_SLICE_LENGTH] for name in names]))[:MAX_SLICES]
