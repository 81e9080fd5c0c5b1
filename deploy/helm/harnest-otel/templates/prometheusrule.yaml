{{- if .Values.prometheusRule.enabled }}
{{- $settings := .Values.prometheusRule }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "harnest.name" . }}
  labels:
    {{- include "harnest.labels" . | fromYaml | merge (dict) $settings.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: harnest-settings
      rules:
        - record: harnest:links:info
          expr: vector(1)
          labels:
            console: {{ trimSuffix "/" .Values.console.url | quote }}
            runbook: {{ $settings.runbookUrl | quote }}
        {{- range $name, $value := $settings.objectives }}
        - record: harnest:objective:{{ $name }}
          expr: vector({{ $value }})
        {{- end }}
        {{- range $criterion, $value := $settings.criterionObjectives }}
        - record: harnest:objective:failure_ratio
          expr: vector({{ $value }})
          labels: {metric: {{ $criterion | quote }}}
        {{- end }}
    {{- range $path, $_ := .Files.Glob "rules/*.yaml" }}
    {{- ($.Files.Get $path | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
