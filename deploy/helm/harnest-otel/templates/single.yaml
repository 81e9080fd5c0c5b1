{{- if not .Values.database.existingSecret }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "harnest.name" . }}
  labels:
    {{- include "harnest.labels" . | nindent 4 }}
spec:
  # Never more: each pod would have a store of its own, and see only parts of traces.
  replicas: 1
  serviceName: {{ include "harnest.name" . }}-otlp
  # So that an upgrade can replace a pod that a bad config keeps from starting.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "harnest.selector" . | nindent 6 }}
      app.kubernetes.io/component: all
  template:
    {{- include "harnest.pod" (dict "root" . "role" "all" "resources" .Values.single.resources) | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.single.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.single.storage }}}
{{- end }}
