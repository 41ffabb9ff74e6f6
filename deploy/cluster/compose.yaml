# A cluster on one machine, to try: three NATS nodes, an S3 store, three servers behind a load
# balancer, a collector and an example program.
#   docker compose -f deploy/cluster/compose.yaml up
#   docker compose -f deploy/cluster/compose.yaml exec server-0 \
#     tailrace tail --url http://balancer:7717 --token-file /run/secrets/read.token
name: tailrace-cluster

x-confined: &confined
  user: "7717:7717"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-tailrace: &tailrace
  <<: *confined
  image: tailrace:local
  pull_policy: never

x-nats: &nats
  <<: *confined
  image: nats:2.9-alpine
  entrypoint: [nats-server, --config, /etc/nats/nats.conf,
               --routes, "nats://nats-0:6222,nats://nats-1:6222,nats://nats-2:6222"]
  networks: [storage]
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz?js-server-only=true"]
    interval: 3s
    start_period: 10m
  depends_on:
    prepare: {condition: service_completed_successfully}
x-nats-config: &nats-config ../kubernetes/cluster/nats.conf:/etc/nats/nats.conf:ro
x-nats-secrets: &nats-secrets nats-secrets:/etc/nats/tls:ro

x-server: &server
  <<: *tailrace
  entrypoint: [sh, -ec, '. /run/secrets/s3.env; exec tailrace "$$@"', sh]
  command: [server]
  environment:
    TAILRACE_TOKENS: /run/secrets/tokens
    TAILRACE_NATS: tls://nats-0:4222,tls://nats-1:4222,tls://nats-2:4222
    TAILRACE_NATS_CA: /run/secrets/ca.crt
    TAILRACE_NATS_CERT: /run/secrets/tls.crt
    TAILRACE_NATS_KEY: /run/secrets/tls.key
    TAILRACE_S3: http://s3:8333/tailrace
    TAILRACE_PUBLIC_URL: http://127.0.0.1:7717
  networks: [default, storage]
  # Its own disk is only a cache, so that volume has no name.
  volumes: [/var/lib/tailrace, "server-secrets:/run/secrets:ro"]
  healthcheck:
    interval: 3s
  stop_grace_period: 30s
  depends_on:
    nats-0: {condition: service_healthy}
    nats-1: {condition: service_healthy}
    nats-2: {condition: service_healthy}
    s3: {condition: service_healthy}

services:
  # Makes the tokens, NATS's certificates and S3's key, and hands each service only its own.
  prepare:
    <<: *tailrace
    build:
      context: ../..
      dockerfile: deploy/Containerfile
    pull_policy: build
    entrypoint: [/usr/local/lib/tailrace/prepare-cluster, nats-0, nats-1, nats-2]
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    volumes:
      - secrets:/run/volumes/secrets
      - server-secrets:/run/volumes/server-secrets
      - nats-secrets:/run/volumes/nats-secrets
      - s3-secrets:/run/volumes/s3-secrets
      - collector-secrets:/run/volumes/collector-secrets
      - nats-0:/run/volumes/nats-0
      - nats-1:/run/volumes/nats-1
      - nats-2:/run/volumes/nats-2
      - s3:/run/volumes/s3
    restart: "no"

  nats-0:
    <<: *nats
    command: [--name, nats-0]
    volumes: [*nats-config, *nats-secrets, "nats-0:/var/lib/nats"]
  nats-1:
    <<: *nats
    command: [--name, nats-1]
    volumes: [*nats-config, *nats-secrets, "nats-1:/var/lib/nats"]
  nats-2:
    <<: *nats
    command: [--name, nats-2]
    volumes: [*nats-config, *nats-secrets, "nats-2:/var/lib/nats"]

  s3:
    <<: *confined
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, -ec, '. /run/secrets/s3.env; exec weed "$$@"', sh]
    # Its master, volume server and filer ask for no key, so they stay on its own loopback.
    command: [-logtostderr, server, -dir=/var/lib/s3, -ip=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0,
              -s3.port.iceberg=0, -master.peers=none, -master.telemetry=false,
              -master.volumeSizeLimitMB=1024, -volume.max=64, -volume.preStopSeconds=0]
    environment:
      # The image would keep the objects' names outside the volume.
      WEED_LEVELDB2_DIR: /var/lib/s3/filer
    networks: [storage]
    volumes: ["s3:/var/lib/s3", "s3-secrets:/run/secrets:ro"]
    tmpfs: [/tmp]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 3s
      start_period: 10m
    stop_grace_period: 60s
    depends_on:
      prepare: {condition: service_completed_successfully}

  server-0: *server
  server-1: *server
  server-2: *server

  balancer:
    <<: *confined
    image: haproxy:2.6-alpine
    entrypoint: [haproxy, -W, -db, -f, /etc/haproxy/haproxy.cfg]
    # There is no TLS here, so the port stays on this machine.
    ports: ["127.0.0.1:7717:7717"]
    volumes: ["./haproxy.cfg:/etc/haproxy/haproxy.cfg:ro"]
    # The image's own signal would wait for links and subscriptions, which never end.
    stop_signal: SIGTERM
    depends_on:
      server-0: {condition: service_healthy}
      server-1: {condition: service_healthy}
      server-2: {condition: service_healthy}

  collector:
    <<: *tailrace
    command: [collector]
    environment:
      TAILRACE_URL: http://balancer:7717
      TAILRACE_TOKEN_FILE: /run/secrets/ingest.token
      TAILRACE_RUN_DIR: /run/tailrace
      TAILRACE_HOST: compose
    # A pool is private to its program's user, whoever that is.
    user: "0:0"
    cap_add: [DAC_OVERRIDE]
    volumes: ["state:/var/lib/tailrace", "collector-secrets:/run/secrets:ro", "run:/run/tailrace"]
    # Compose stops them in the opposite order, so the last events reach a server.
    depends_on:
      balancer: {condition: service_started}

  example:
    <<: *tailrace
    entrypoint: [indexer, /usr/share]
    environment:
      TAILRACE_RUN_DIR: /run/tailrace
    user: "1000:1000"
    init: true
    network_mode: none
    volumes: ["run:/run/tailrace"]
    depends_on:
      collector: {condition: service_started}

networks:
  # No other service reaches NATS and S3, and those have no way out.
  storage: {internal: true}

volumes:
  secrets:
  server-secrets:
  nats-secrets:
  s3-secrets:
  collector-secrets:
  nats-0:
  nats-1:
  nats-2:
  s3:
  state:
  run:
    driver_opts:
      type: tmpfs
      device: tmpfs
      o: size=256m,mode=1777,nosuid,nodev,noexec
