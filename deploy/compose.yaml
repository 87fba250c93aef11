# One process, on SQLite. Settings go in deploy/.env.
name: tagmate

services:
  tagmate:
    extends: { file: compose.base.yaml, service: tagmate }
    ports:
      - 127.0.0.1:8460:8460 # The console
      - 127.0.0.1:8470:8470 # Webhooks and Teams, for your HTTPS proxy
      - 127.0.0.1:8480:8480 # Probes and metrics

volumes:
  home:
