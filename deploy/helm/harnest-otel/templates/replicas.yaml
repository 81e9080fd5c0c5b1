{{- if .Values.database.existingSecret }}
{{- range $role, $settings := .Values.roles }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "harnest.name" $ }}-{{ $role }}
  labels:
    {{- include "harnest.labels" $ | nindent 4 }}
spec:
  replicas: {{ $settings.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "harnest.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    {{- include "harnest.pod" (dict "root" $ "role" $role "resources" $settings.resources) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "harnest.name" $ }}-{{ $role }}
  labels:
    {{- include "harnest.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "harnest.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
{{- end }}
