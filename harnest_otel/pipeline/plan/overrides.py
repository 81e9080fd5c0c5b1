"""Which override a stored invocation belongs to. Redaction may have masked the attributes that it matched."""

from harnest_otel.config import matches
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.store.records.invocations import StoredInvocation


def override_name(profile: Profile) -> str | None:
    return profile.name if profile.match else None


def profile_of(stored: StoredInvocation, plan: Plan) -> Profile:
    """It is matched again too, since the config may have gained an override."""
    return next(
        each
        for each in plan.profiles
        if each.match is None or each.name == stored.override or matches(each.match, stored.case.invocation)
    )
