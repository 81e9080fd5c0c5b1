"""Live traffic: stored spans become invocations, jobs and recorded results, exactly once."""
