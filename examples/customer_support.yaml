# A support agent: was the request met, politely, and without invention?
preset: customer_support
criteria:
  contains: {expected: [Acme]}
  hallucinations_v1: {threshold: 0.9, weight: 2}
sampling:
  rate: 0.1
  rules:
    - {match: {tool: issue_refund}, rate: 1.0}
judge:
  budget: {usd_per_day: 5}
