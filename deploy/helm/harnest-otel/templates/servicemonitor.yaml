{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "harnest.name" . }}
  labels:
    {{- include "harnest.labelsForPrometheus" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "harnest.selector" . | nindent 6 }}
      app.kubernetes.io/component: console
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # Otherwise a target label such as `environment` would replace the agent's own.
      honorLabels: true
      {{- if .Values.tls.existingSecret }}
      scheme: https
      tlsConfig: {{ .Values.serviceMonitor.tlsConfig | default nil | required "with `tls`, set serviceMonitor.tlsConfig" | toJson }}
      {{- end }}
{{- end }}
