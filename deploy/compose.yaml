# A whole cluster on one host, with its monitoring. docs/compose.md has the commands that start it.
name: longrun

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # which rotates, as the default does not

x-settings: &settings
  LONGRUN_CONFIG: /etc/longrun/longrun.yaml
  LONGRUN_DATABASE_URL: postgres://longrun:${POSTGRES_PASSWORD:?run ./make-env}@postgres:5432/longrun
  LONGRUN_REDIS_URL: redis://:${REDIS_PASSWORD:?run ./make-env}@redis:6379
  LONGRUN_AMQP_URL: amqp://longrun:${RABBITMQ_PASSWORD:?run ./make-env}@rabbitmq:5672/%2f
  LONGRUN_SECRET_KEY: ${LONGRUN_SECRET_KEY:?run ./make-env}
  LONGRUN_BLOB_URL: s3://longrun
  AWS_ENDPOINT: http://s3:8333
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: longrun
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run ./make-env}
  # From .env or the shell. Longrun takes an empty one as unset.
  LONGRUN_DEFAULT_MODEL: ${LONGRUN_DEFAULT_MODEL:-}
  OPENAI_API_KEY: ${OPENAI_API_KEY:-}
  OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
  ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
  DEEPSEEK_API_KEY: ${DEEPSEEK_API_KEY:-}

x-node: &node
  LONGRUN_LISTEN: 0.0.0.0:7470
  LONGRUN_LOG_FORMAT: json

x-traces: &traces
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
  OTEL_METRICS_EXPORTER: none # Prometheus scrapes them.

x-calls-sandbox: &calls-sandbox
  LONGRUN_SANDBOX_URL: http://sandbox:7470
  LONGRUN_SANDBOX_TOKEN: ${LONGRUN_SANDBOX_TOKEN:?run ./make-env}

x-image: &image
  <<: *service
  image: longrun:local
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  # More than worker.grace, with 5 s to close listeners and 3 s to flush traces.
  stop_grace_period: 35s

x-longrun: &longrun
  <<: *image
  extra_hosts: ["host.docker.internal:host-gateway"]
  # In memory. The API keeps the uploads under way here.
  tmpfs: ["/tmp:size=2g,mode=1777"]
  volumes: ["./longrun.yaml:/etc/longrun/longrun.yaml:ro"]
  environment:
    <<: [*settings, *node, *traces]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
    rabbitmq: { condition: service_healthy }
    s3: { condition: service_healthy }

x-healthcheck: &healthcheck
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 1m

services:
  api:
    <<: *longrun
    # The other roles use the image that this one builds.
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [api]
    ports: ["127.0.0.1:7470:7470"]

  worker:
    <<: *longrun
    command: [worker]
    deploy: { replicas: 2 }
    networks: [default, sandbox]
    environment:
      <<: [*settings, *node, *traces, *calls-sandbox]

  # Runs what models write. It has no credential but its token, and no way to the stores or the internet.
  sandbox:
    <<: *image
    command: [sandbox]
    networks: [sandbox]
    # Docker's defaults keep bubblewrap from making namespaces, mounting in them, and giving a command its own /proc.
    security_opt: ["no-new-privileges:true", "seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"]
    mem_limit: 8g
    pids_limit: 8192
    volumes:
      - ./longrun.yaml:/etc/longrun/longrun.yaml:ro
      - /tmp # Its cache of threads' files, on disk.
    environment:
      <<: *node
      LONGRUN_CONFIG: /etc/longrun/longrun.yaml
      LONGRUN_SANDBOX_TOKEN: ${LONGRUN_SANDBOX_TOKEN}

  scheduler:
    <<: *longrun
    command: [scheduler]

  # `docker compose run --rm cli COMMAND` works straight on the database, as an operator.
  cli:
    <<: *longrun
    profiles: [cli]
    restart: "no"
    command: [doctor]
    networks: [default, sandbox]
    environment:
      <<: [*settings, *calls-sandbox]

  postgres:
    <<: *service
    image: postgres:17
    command: [postgres, -c, max_connections=200, -c, shared_buffers=512MB]
    shm_size: 256mb
    stop_grace_period: 1m
    environment:
      POSTGRES_USER: longrun
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
      POSTGRES_DB: longrun
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *healthcheck
      # Over TCP, which the server that only sets up the database does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=longrun]

  # Redis and RabbitMQ may lose everything, so neither has a named volume.
  redis:
    <<: *service
    image: redis:8.2
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      <<: *healthcheck
      test: [CMD, redis-cli, -e, ping]

  rabbitmq:
    <<: *service
    image: rabbitmq:4.2
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: longrun
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD}
    healthcheck:
      <<: *healthcheck
      # rabbitmq-diagnostics would start an Erlang node each time.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    # The first write makes the bucket.
    command:
      [server, -dir=/data, -ip=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0, -volume.max=0, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: longrun
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY}
    volumes: ["s3:/data"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  collector:
    <<: *service
    image: otel/opentelemetry-collector:0.159.0
    command: [--config=/etc/otelcol/config.yaml]
    volumes: ["./collector.yaml:/etc/otelcol/config.yaml:ro"]
    # For callers on the host, whose spans then share a trace with their runs.
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on: [jaeger]

  jaeger:
    <<: *service
    image: jaegertracing/jaeger:2.15.0
    mem_limit: 2g # It keeps traces in memory.
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.13.4
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    networks: [default, sandbox]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.7
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/longrun.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/longrun.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/longrun.yaml:ro
      - ./grafana/longrun.json:/etc/grafana/dashboards/longrun.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

networks:
  sandbox: { internal: true }

volumes:
  postgres:
  s3:
  prometheus:
  grafana:
