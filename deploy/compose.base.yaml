# What every Tagmate container has. compose.yaml and compose.cluster.yaml extend it.
services:
  tagmate:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    env_file: .env
    restart: unless-stopped
    stop_grace_period: 45s # TAGMATE_DRAIN_SECONDS, and time to send what is left.
    volumes:
      - home:/var/lib/tagmate
    read_only: true
    tmpfs:
      - /tmp:size=1g
    pids_limit: 2048
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      # The sandbox needs these three. See docs/operations.md.
      - seccomp=seccomp.json
      - systempaths=unconfined
      - apparmor=unconfined
    logging:
      driver: local # It rotates.

volumes:
  home:
