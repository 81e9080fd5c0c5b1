import os

from hypothesis import HealthCheck, settings

# Set before any library is imported, and inherited by every process that a test starts.
os.environ.update(NO_GCE_CHECK="true", DO_NOT_TRACK="1", LANGSMITH_TRACING="false", NO_COLOR="1", COLUMNS="160")
for name in list(os.environ):
    if name.startswith(("OPENAI_", "GOOGLE_", "GEMINI_", "ANTHROPIC_", "OTEL_", "HARNEST_OTEL_")):
        del os.environ[name]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
