{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "harnest.name" . }}-dashboards
  labels:
    {{- include "harnest.labels" . | fromYaml | merge (dict) .Values.dashboards.labels | toYaml | nindent 4 }}
data:
  {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
