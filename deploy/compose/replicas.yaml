# Replicas on PostgreSQL, split by role: docker compose -f compose.yaml -f replicas.yaml up
x-replica: &replica
  extends: {file: compose.yaml, service: evaluator}
  environment: &database
    HARNEST_OTEL_DATABASE: postgresql://harnest@postgres/harnest
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
  depends_on: &after-postgres
    postgres: {condition: service_healthy}

services:
  # A port can be published by one container only, so this one keeps the console.
  evaluator:
    command: [serve, --roles=export]
    environment: *database
    depends_on: *after-postgres

  receiver:
    <<: *replica
    command: [serve, --roles=receive]
    build: !reset null
    pull_policy: never
    ports: !reset []
    deploy: {replicas: 2}

  # They also stand by to take the totals over.
  worker:
    <<: *replica
    command: [serve, "--roles=evaluate,export"]
    build: !reset null
    pull_policy: never
    ports: !reset []
    deploy: {replicas: 2}

  collector:
    environment:
      EVALUATOR_ENDPOINT: dns:///receiver:4317

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: harnest
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the server that only sets up a new volume does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=harnest]
      interval: 2s
      retries: 60
    shm_size: 256m
    restart: unless-stopped

volumes:
  postgres:
