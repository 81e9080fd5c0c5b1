# Costs nothing and contacts no host. The default screens run too.
criteria:
  latency: {max_ms: 8000}
  token_cost: {max_tokens: 40000}
  tool_errors: 1.0
  no_stack_traces:
    metric: regex
    options: {negate: true, forbidden: 'Traceback \(most recent call last\)'}
