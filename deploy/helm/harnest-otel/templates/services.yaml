{{- $split := ne .Values.database.existingSecret "" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "harnest.name" . }}
  labels:
    {{- include "harnest.labels" . | nindent 4 }}
    app.kubernetes.io/component: console
spec:
  # Every pod, so that Prometheus finds them all. Any of them can serve the console.
  selector:
    {{- include "harnest.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "harnest.name" . }}-otlp
  labels:
    {{- include "harnest.labels" . | nindent 4 }}
    app.kubernetes.io/component: otlp
spec:
  # Headless, so that a gRPC client can spread its requests over the receivers.
  clusterIP: None
  selector:
    {{- include "harnest.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ ternary "receive" "all" $split }}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: grpc}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
