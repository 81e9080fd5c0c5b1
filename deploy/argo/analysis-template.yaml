# An Argo Rollouts (1.8 or later) analysis that promotes a canary only once harnest-otel finds it no worse.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: harnest-otel-compare
spec:
  args:
    # The agent's service.name, and the service.version of each side. Argo does not escape them: write + as %2B.
    - name: service
    - name: baseline
    - name: candidate
    - name: environment
      value: ""
    - name: margin
      value: "0.05"
    - name: console
      value: http://harnest-otel:9464
    - name: token
      valueFrom:
        secretKeyRef:
          name: harnest-otel
          key: HARNEST_OTEL_CONSOLE_TOKEN
  metrics:
    - name: no-worse
      interval: 1m
      count: 120
      successCondition: result == "no_worse"
      failureCondition: result == "worse"
      consecutiveSuccessLimit: 1
      # This is one less than `count`, so that a run that is undecided to the end pauses the rollout for a person.
      inconclusiveLimit: 119
      provider:
        web:
          url: "{{args.console}}/api/v1/compare?service={{args.service}}&environment={{args.environment}}&baseline={{args.baseline}}&candidate={{args.candidate}}&margin={{args.margin}}"
          headers:
            - key: Authorization
              value: "Bearer {{args.token}}"
          jsonPath: "{$.verdict}"
