apiVersion: 1
providers:
  - name: harnest-otel
    folder: harnest-otel
    type: file
    options:
      path: /etc/grafana/dashboards
