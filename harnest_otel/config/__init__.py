"""The config file: its keys, and how it is read."""

from harnest_otel.config.loader import ConfigSource, LoadedConfig, load_config, read_config
from harnest_otel.config.matching import matches
from harnest_otel.config.schema import (
    AgentSettings,
    Assembly,
    Budget,
    Config,
    CriterionConfig,
    CustomMetric,
    Drift,
    Forward,
    Judge,
    Labels,
    Match,
    Override,
    Price,
    Redaction,
    Retention,
    Sampling,
)

__all__ = [
    "AgentSettings",
    "Assembly",
    "Budget",
    "Config",
    "ConfigSource",
    "CriterionConfig",
    "CustomMetric",
    "Drift",
    "Forward",
    "Judge",
    "Labels",
    "LoadedConfig",
    "Match",
    "Override",
    "Price",
    "Redaction",
    "Retention",
    "Sampling",
    "load_config",
    "matches",
    "read_config",
]
