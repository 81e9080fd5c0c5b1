# Many agents with one evaluator, and scores written back to Tempo.
preset: safety
criteria:
  hallucinations_v1: 0.9
sampling: {rate: 0.05}
judge:
  max_concurrency: 16
  budget: {usd_per_day: 20}
forward: {endpoint: "http://tempo:4318"}
prices:
  in-house-8b: {input_per_million: 0.05, output_per_million: 0.2}
overrides:
  - match: {environment: staging}
    sampling: {rate: 0.01}
  - match: {agent: billing_*}
    owner: payments
    criteria: {hallucinations_v1: 0.95}
    sampling: {rate: 0.5}
    judge: {budget: {usd_per_day: 10}}
  - match: {service: docs-search}
    owner: search
    criteria: {faithfulness: 0.85, answer_relevancy: 0.8, hallucinations_v1: false}
