# docs/deployment.md has the steps; .env.example lists what can be set.
name: hyoban

x-settings: &settings
  HYOBAN_DATABASE_URL: postgresql://hyoban:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/hyoban
  HYOBAN_BROKER_URL: redis://default:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  HYOBAN_CONFIG: /config/hyoban.toml
  HYOBAN_CACHE_DIR: /cache/hyoban
  HYOBAN_METRICS_ADDRESS: 0.0.0.0:9464
  # A name with no value is taken from the shell or .env, if it is set there.
  HYOBAN_TIMEZONE:
  HYOBAN_DEVICE:
  HYOBAN_PRECISION:
  HYOBAN_THREADS:
  HYOBAN_BATCH_SIZE:
  HYOBAN_LEASE_SECONDS:
  HYOBAN_MAX_ATTEMPTS:
  HYOBAN_MAX_CRASHES:
  HYOBAN_STALL_SECONDS:
  HYOBAN_LLM_MODEL:
  HYOBAN_LLM_BASE_URL:
  HYOBAN_LLM_API_KEY:
  HYOBAN_LLM_FORMAT:
  HYOBAN_LLM_PARAMETERS:
  HYOBAN_LLM_TIMEOUT_SECONDS:
  HYOBAN_LLM_CONCURRENCY:
  HYOBAN_LLM_REQUESTS_PER_MINUTE:
  HYOBAN_LLM_DAILY_TOKENS:
  HYOBAN_LLM_INPUT_PRICE:
  HYOBAN_LLM_OUTPUT_PRICE:
  HF_TOKEN:

x-logging: &logging
  driver: local # rotates

x-hyoban: &hyoban
  build: .
  init: true
  environment: *settings
  volumes:
    - ${CONFIG_DIR:-./deploy/config}:/config:ro
    - cache:/cache
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging

x-process: &process
  <<: *hyoban
  restart: unless-stopped
  stop_grace_period: ${STOP_GRACE:-120s} # longer than an LLM call, so that a paid answer is stored
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/health')"]
    interval: 30s
    timeout: 10s
    retries: 4
    start_period: 60s

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=200, -c, shared_buffers=256MB, -c, max_wal_size=2GB,
              -c, autovacuum_naptime=10s, -c, log_error_verbosity=terse]
    environment:
      POSTGRES_USER: hyoban
      POSTGRES_DB: hyoban
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 512mb
    restart: unless-stopped
    stop_grace_period: 60s
    logging: *logging
    healthcheck:
      # By TCP: on first start, a temporary server answers on the socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, hyoban]
      interval: 5s
      start_period: 5m

  redis:
    image: redis:7
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it in .env}",
              --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped
    logging: *logging
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 5m

  migrate:
    <<: *hyoban
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  intake:
    <<: *process
    command: [intake]

  llm: # idle until HYOBAN_LLM_MODEL is set
    <<: *process
    command: [worker, --queues, llm]

  encoder:
    <<: *process
    command: [worker, --queues, encoder]

  profile:
    <<: *process
    command: [worker, --queues, profile]

  encoder-gpu:
    <<: *process
    profiles: [gpu]
    command: [worker, --queues, encoder]
    environment:
      <<: *settings
      HYOBAN_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  grant:
    <<: *hyoban
    profiles: [grafana]
    command: [grant, grafana]
    restart: "no"
    environment:
      <<: *settings
      HYOBAN_READER_PASSWORD:
    depends_on:
      migrate: {condition: service_completed_successfully}

  grafana:
    image: grafana/grafana:12.2.0
    profiles: [grafana]
    # Given no password, Grafana would fall back on "admin". Compose's own check would bind every profile.
    entrypoint:
      - sh
      - -c
      - >-
        : "$${GF_SECURITY_ADMIN_PASSWORD:?set GRAFANA_ADMIN_PASSWORD in .env}"
        "$${HYOBAN_READER_PASSWORD:?set it in .env}" && exec /run.sh
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      HYOBAN_READER_PASSWORD:
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped
    logging: *logging
    depends_on:
      grant: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      start_period: 2m

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [prometheus]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped
    logging: *logging
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      start_period: 2m

volumes:
  postgres:
  redis:
  cache:
  grafana:
  prometheus:
