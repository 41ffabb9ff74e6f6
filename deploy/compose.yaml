# A server, a collector and an example program:
#   docker compose -f deploy/compose.yaml up
#   docker compose -f deploy/compose.yaml exec server \
#     tailrace tail --token-file /var/lib/tailrace/tokens/read.token
name: tailrace

x-confined: &confined
  image: tailrace:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Containerfile
    pull_policy: build
    command: [server]
    # There is no TLS here, so the port stays on this machine.
    ports: ["127.0.0.1:7717:7717"]
    volumes: ["data:/var/lib/tailrace"]
    healthcheck:
      interval: 3s
    stop_grace_period: 30s
    restart: unless-stopped

  # Hands the collector the one token that it needs; it never sees the server's volume.
  ingest-token:
    <<: *confined
    entrypoint: [install, -m, "0600", /var/lib/tailrace/tokens/ingest.token, /run/token/]
    user: "0:0"
    cap_add: [DAC_OVERRIDE]
    network_mode: none
    volumes: ["data:/var/lib/tailrace:ro", "token:/run/token"]
    depends_on:
      server: {condition: service_healthy}

  collector:
    <<: *confined
    command: [collector]
    environment:
      TAILRACE_URL: http://server:7717
      TAILRACE_TOKEN_FILE: /run/token/ingest.token
      TAILRACE_RUN_DIR: /run/tailrace
      TAILRACE_HOST: compose
    # A pool is private to its program's user, whoever that is.
    user: "0:0"
    cap_add: [DAC_OVERRIDE]
    volumes: ["state:/var/lib/tailrace", "token:/run/token:ro", "run:/run/tailrace"]
    # Compose stops them in the opposite order, so the last events reach the server.
    depends_on:
      server: {condition: service_healthy}
      ingest-token: {condition: service_completed_successfully}
    restart: unless-stopped

  # A program of your own needs only the variable and the volume.
  example:
    <<: *confined
    entrypoint: [indexer, /usr/share]
    environment:
      TAILRACE_RUN_DIR: /run/tailrace
    user: "1000:1000"
    init: true
    network_mode: none
    volumes: ["run:/run/tailrace"]
    depends_on:
      collector: {condition: service_started}
    restart: unless-stopped

volumes:
  data:
  state:
  token:
  run:
    driver_opts:
      type: tmpfs
      device: tmpfs
      o: size=256m,mode=1777,nosuid,nodev,noexec
