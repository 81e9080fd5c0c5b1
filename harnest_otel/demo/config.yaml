owner: support-team
criteria:
  hallucinations_v1: 0.9
  prompt_injection: {threshold: 0.8, critical: true, sample_rate: 0.02}
sampling:
  rate: 1.0
judge:
  budget: {usd_per_day: 5}
assembly:
  quiet_seconds: 1
prices:
  # Made up, so that the console has a cost to show. Nothing is spent.
  scripted-model: {input_per_million: 0.4, output_per_million: 1.6}
  scripted-judge: {input_per_million: 0, output_per_million: 0}
