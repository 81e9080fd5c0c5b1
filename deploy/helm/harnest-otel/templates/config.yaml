{{- if hasKey .Values.files "config.yaml" }}
{{- fail "files: the name config.yaml is taken by the value `config`" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "harnest.name" . }}
  labels:
    {{- include "harnest.labels" . | nindent 4 }}
data:
  {{- merge (dict "config.yaml" (toYaml .Values.config)) .Values.files | toYaml | nindent 2 }}
{{- with .Values.secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "harnest.name" $ }}-env
  labels:
    {{- include "harnest.labels" $ | nindent 4 }}
data:
  {{- range $variable, $value := . }}
  {{ $variable | quote }}: {{ $value | b64enc | quote }}
  {{- end }}
{{- end }}
