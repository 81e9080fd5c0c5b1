{{/* Takes `root`, `resources` and `role`, which is "all" for the single pod. */}}
{{- define "harnest.pod" -}}
{{- $values := .root.Values -}}
{{- $name := include "harnest.name" .root -}}
{{- $single := eq .role "all" -}}
{{- $receives := or $single (eq .role "receive") -}}
{{- $tls := $values.tls.existingSecret -}}
{{- $scheme := empty $tls | ternary "HTTP" "HTTPS" -}}
{{- $secrets := append $values.mountedSecrets $tls | compact | uniq -}}
{{- $identity := dict "runAsUser" 10001 "runAsGroup" 10001 "fsGroup" 10001 -}}
{{- if or $values.podSecurityContext (.root.Capabilities.APIVersions.Has "security.openshift.io/v1") -}}
{{- $identity = $values.podSecurityContext -}}
{{- end -}}
metadata:
  labels:
    {{- include "harnest.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .role }}
  annotations:
    checksum/config: {{ list $values.config $values.files $values.secrets | toJson | sha256sum | quote }}
    {{- with $values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # For a Service named harnest-otel, Kubernetes would set HARNEST_OTEL_PORT, which is also our --port.
  enableServiceLinks: false
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 35
  securityContext:
    {{- $always := dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
    {{- mergeOverwrite $always $identity | toYaml | nindent 4 }}
  {{- with $values.serviceAccountName }}
  serviceAccountName: {{ . | quote }}
  {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- with $values.nodeSelector }}
  nodeSelector: {{ toJson . }}
  {{- end }}
  {{- with $values.tolerations }}
  tolerations: {{ toJson . }}
  {{- end }}
  {{- if not $single }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "harnest.selector" .root | nindent 10 }}
          app.kubernetes.io/component: {{ .role }}
  {{- end }}
  containers:
    - name: harnest-otel
      image: "{{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        - serve
        # Every address, whether the cluster has IPv4, IPv6 or both.
        - "--host=::"
        {{- with $tls }}
        - --tls-cert=/etc/secrets/{{ . }}/tls.crt
        - --tls-key=/etc/secrets/{{ . }}/tls.key
        {{- end }}
        - --log-format=json
        {{- $service := printf "%s.%s" $name .root.Release.Namespace }}
        - --allowed-hosts={{ (urlParse $values.console.url).hostname }},{{ $name }},{{ $service }},{{ $service }}.svc,{{ $service }}.svc.cluster.local
        {{- if not $single }}
        - --roles={{ .role }}
        {{- end }}
      env:
        # As variables, so that `kubectl exec` can run the other commands with no flag.
        - name: HARNEST_OTEL_CONFIG
          value: /etc/harnest-otel/config.yaml
        {{- if not $single }}
        - name: HARNEST_OTEL_DATABASE
          valueFrom:
            secretKeyRef:
              name: {{ $values.database.existingSecret | quote }}
              key: {{ $values.database.key | quote }}
        {{- end }}
        {{- /* Without the console's address, the webhook's links would name the pod. */}}
        {{- range $variable, $value := mergeOverwrite (dict "HARNEST_OTEL_EXTERNAL_URL" $values.console.url) $values.env }}
        - name: {{ $variable | quote }}
          value: {{ $value | quote }}
        {{- end }}
      {{- if or $values.existingSecret $values.secrets }}
      envFrom:
        {{- with $values.existingSecret }}
        - secretRef: {name: {{ . | quote }}}
        {{- end }}
        {{- if $values.secrets }}
        - secretRef: {name: {{ $name }}-env}
        {{- end }}
      {{- end }}
      ports:
        - {name: http, containerPort: 9464}
        {{- if $receives }}
        - {name: otlp-grpc, containerPort: 4317}
        - {name: otlp-http, containerPort: 4318}
        {{- end }}
      # Starting includes loading ADK and migrating the store. A store that is down fails only readiness.
      startupProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 2
        failureThreshold: 150
      livenessProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 5
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources: {{ toJson .resources }}
      volumeMounts:
        - {name: config, mountPath: /etc/harnest-otel, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- range $index, $secret := $secrets }}
        - {name: secret-{{ $index }}, mountPath: /etc/secrets/{{ $secret }}, readOnly: true}
        {{- end }}
        {{- if $single }}
        - {name: data, mountPath: /var/lib/harnest-otel}
        {{- end }}
  volumes:
    - name: config
      configMap: {name: {{ $name }}}
    - name: tmp
      emptyDir: {}
    {{- range $index, $secret := $secrets }}
    - name: secret-{{ $index }}
      secret: {secretName: {{ $secret | quote }}}
    {{- end }}
{{- end }}
