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

{{/* Takes `root` and the user's own `labels`. */}}
{{- define "harnest.labelsForPrometheus" -}}
{{- $release := empty .root.Values.prometheusRelease | ternary (dict) (dict "release" .root.Values.prometheusRelease) -}}
{{- include "harnest.labels" .root | fromYaml | merge (dict) .labels $release | toYaml -}}
{{- end }}
