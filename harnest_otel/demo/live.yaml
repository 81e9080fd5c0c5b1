criteria:
  hallucinations_v1: 0.9
sampling:
  rate: 1.0
assembly:
  quiet_seconds: 1
