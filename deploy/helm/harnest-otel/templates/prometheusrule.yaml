{{- if .Values.prometheusRule.enabled }}
{{- $settings := .Values.prometheusRule }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "harnest.name" . }}
  labels:
    {{- include "harnest.labelsForPrometheus" (dict "root" . "labels" $settings.labels) | nindent 4 }}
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
    {{- $groups := ($.Files.Get $path | fromYaml).groups }}
    {{- /* An AlertmanagerConfig routes only the alerts that name its namespace. */}}
    {{- range $groups }}
    {{- range .rules }}
    {{- if .alert }}
    {{- $_ := set . "labels" (merge (dict "namespace" $.Release.Namespace) (.labels | default dict)) }}
    {{- end }}
    {{- end }}
    {{- end }}
    {{- $groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
