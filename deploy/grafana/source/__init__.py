"""The dashboards as code. `python -m deploy.grafana.source` writes them to ../dashboards."""
