# A gateway, workers and the console, on PostgreSQL and Temporal. Settings go in deploy/.env.
name: tagmate

x-member: &member
  extends: { file: compose.base.yaml, service: tagmate }
  environment:
    DATABASE_URL: postgresql://tagmate:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres/tagmate
    TEMPORAL_ADDRESS: temporal:7233
  networks: [default, storage]
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }

services:
  gateway:
    <<: *member
    command: [serve, --role, gateway]
    ports:
      - 127.0.0.1:8470:8470 # Webhooks and Teams, for your HTTPS proxy
      - 127.0.0.1:8480:8480 # Probes and metrics

  worker:
    <<: *member
    command: [serve, --role, worker]
    deploy:
      replicas: 2

  web:
    <<: *member
    command: [serve, --role, web]
    ports:
      - 127.0.0.1:8460:8460 # The console

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: tagmate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    networks: [storage]
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tagmate]
      interval: 5s
      retries: 30

  # Temporal's one-process server. For a second machine, name a full one in TEMPORAL_ADDRESS.
  temporal:
    image: temporalio/temporal:1.9.1
    restart: unless-stopped
    command: >-
      server start-dev --headless --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
      --sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=NORMAL
    networks: [storage]
    volumes:
      - temporal:/home/temporal
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]
      interval: 5s
      retries: 30

networks:
  storage:
    internal: true

volumes:
  home:
  postgres:
  temporal:
