{{/* It always holds "harnest", by which HarnestTargetDown knows the job. */}}
{{- define "harnest.name" -}}
{{- $name := .Release.Name | trunc 39 | trimSuffix "-" -}}
{{- contains "harnest" $name | ternary $name (printf "%s-harnest-otel" $name) -}}
{{- end }}

{{- define "harnest.selector" -}}
app.kubernetes.io/name: harnest-otel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "harnest.labels" -}}
{{ include "harnest.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
