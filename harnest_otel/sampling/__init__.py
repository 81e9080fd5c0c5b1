"""Which invocations paid metrics see, and what a sample says about all traffic. The clock is passed in."""

from harnest_otel.sampling.budget import Account, Pacer, shares
from harnest_otel.sampling.estimates import Estimate, estimate
from harnest_otel.sampling.sampler import HOURLY_ALLOWANCE, Sampler, SamplingDecision, Steering
from harnest_otel.sampling.upstream import upstream_probability

__all__ = [
    "HOURLY_ALLOWANCE",
    "Account",
    "Estimate",
    "Pacer",
    "Sampler",
    "SamplingDecision",
    "Steering",
    "estimate",
    "shares",
    "upstream_probability",
]
