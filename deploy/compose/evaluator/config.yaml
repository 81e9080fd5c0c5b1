# As it stands this needs no key: it runs the free screens, and watches errors, latency and cost.
# Eval sets and a test_config.json can lie in this folder too.

# owner: support-team
# criteria:
#   hallucinations_v1: 0.9
# judge:
#   budget: {usd_per_day: 5}

forward:
  endpoint: http://tempo:4318
  mode: beside

console:
  trace_url: http://localhost:3000/explore?schemaVersion=1&panes=%7B%22t%22:%7B%22datasource%22:%22tempo%22,%22queries%22:%5B%7B%22refId%22:%22A%22,%22queryType%22:%22traceql%22,%22query%22:%22{trace_id}%22%7D%5D%7D%7D
