apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s
      # `$$` keeps Grafana from reading an environment variable.
      exemplarTraceIdDestinations:
        - {name: trace_id, datasourceUid: tempo, urlDisplayLabel: Open in Tempo}
        - name: trace_id
          url: http://localhost:9464/invocations/$${__value.raw}
          urlDisplayLabel: Open in the console
  - name: Tempo
    uid: tempo
    type: tempo
    access: proxy
    url: http://tempo:3200
