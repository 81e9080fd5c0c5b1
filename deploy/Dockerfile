# From the repository's root: docker build -f deploy/Dockerfile -t harnest-otel .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements.lock ./
RUN python -m venv /opt/harnest-otel && /opt/harnest-otel/bin/pip install --no-deps -r requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY harnest_otel harnest_otel
COPY deploy/alertmanager deploy/alertmanager
COPY deploy/grafana deploy/grafana
COPY deploy/prometheus deploy/prometheus
COPY collector collector
RUN /opt/harnest-otel/bin/pip install --no-deps . && /opt/harnest-otel/bin/pip check

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/harnest-otel harnest \
    && install -d -o harnest -g harnest -m 0700 /var/lib/harnest-otel
COPY --from=build /opt/harnest-otel /opt/harnest-otel
ENV PATH=/opt/harnest-otel/bin:$PATH PYTHONUNBUFFERED=1 HARNEST_OTEL_HOST=0.0.0.0
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# The default store is ./harnest-data, so every command finds it here with no flag.
WORKDIR /var/lib/harnest-otel
VOLUME /var/lib/harnest-otel
EXPOSE 4317 4318 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9464); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["harnest-otel"]
CMD ["serve"]
