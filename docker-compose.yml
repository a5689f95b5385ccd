# A broker, a database, a cold worker, a fleet of devices and the dashboard.
# docs/deployment.md explains the variables, such as WEARWIRE_DATA.
name: wearwire

x-edge: &edge
  build: { context: ., dockerfile: edge/Dockerfile }
  init: true

x-cloud: &cloud
  build: { context: ., dockerfile: cloud/Dockerfile }
  init: true
  restart: unless-stopped
  volumes: ["secrets:/secrets:ro"]

x-store: &store
  WEARWIRE_DB: postgresql://wearwire@db:5432/wearwire
  WEARWIRE_DB_PASSWORD_FILE: /secrets/database.secret

# With no file named, the fleet replays the built-in synthetic ward, and the mount is a placeholder.
x-data: &data
  type: bind
  source: ${WEARWIRE_DATA:-./LICENSE}
  target: /data/${WEARWIRE_DATA:-none}
  read_only: true
  bind: { create_host_path: false }

x-checks: &checks
  interval: 5s
  timeout: 10s
  retries: 12
  start_period: 60s

services:
  secrets:
    <<: *edge
    command: >-
      wearwire credentials issue "${WEARWIRE_DATA:+/data/}${WEARWIRE_DATA:-ward}" ${WEARWIRE_OPTIONS:-}
      --dir /secrets --worker worker --labeller labeller --observer observer
      --secret database --secret dashboard
    volumes: ["secrets:/secrets", *data]

  broker:
    image: eclipse-mosquitto:2
    # The user of wearwire's images, who owns the secrets.
    user: "10001:10001"
    init: true
    # Not `working_dir`: Docker would make that folder as root, and the new volume would take root
    # as its owner (moby issue 38549). The loop reloads Mosquitto when the passwords change.
    command:
      - sh
      - -ec
      - |
        cd /secrets/broker
        loaded=$$(md5sum passwords)
        while sleep 0.2 && kill -0 $$$$; do
          found=$$(md5sum passwords)
          [ "$$found" = "$$loaded" ] || kill -HUP $$$$
          loaded=$$found
        done &
        exec mosquitto -c /mosquitto/config/mosquitto.conf
    restart: unless-stopped
    # Any free port unless one is named, since an installed Mosquitto often holds 1883.
    ports: ["127.0.0.1:${WEARWIRE_MQTT_PORT:-}:1883"]
    volumes:
      - secrets:/secrets:ro
      - ./broker/wearwire/mqtt/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
    healthcheck:
      <<: *checks
      test: [CMD, nc, -z, 127.0.0.1, "1883"]
    depends_on:
      secrets: { condition: service_completed_successfully }

  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: wearwire
      POSTGRES_DB: wearwire
      POSTGRES_PASSWORD_FILE: /secrets/database.secret
    volumes: ["secrets:/secrets:ro", "store:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, wearwire]
    depends_on:
      secrets: { condition: service_completed_successfully }

  worker:
    <<: *cloud
    command: wearwire worker
    environment:
      <<: *store
      WEARWIRE_BROKER: mqtt://broker:1883
      WEARWIRE_USERNAME: worker
      WEARWIRE_PASSWORD_FILE: /secrets/clients/worker.password
      WEARWIRE_WINDOW:
      WEARWIRE_STRIDE:
      WEARWIRE_LIMIT:
    healthcheck:
      <<: *checks
      test: [CMD, wearwire, status, --check]
    depends_on:
      broker: { condition: service_healthy }
      db: { condition: service_healthy }

  fleet:
    <<: *edge
    command: >-
      wearwire replay "${WEARWIRE_DATA:+/data/}${WEARWIRE_DATA:-ward}" ${WEARWIRE_OPTIONS:-}
      --live ${WEARWIRE_RATE:+--rate }${WEARWIRE_RATE:-}
    restart: on-failure:3
    environment:
      WEARWIRE_BROKER: mqtt://broker:1883
      WEARWIRE_CODEC:
      WEARWIRE_MAX_ERROR:
      WEARWIRE_CREDENTIALS: /secrets
      WEARWIRE_SPOOL: /spool/${WEARWIRE_DATA:-ward}
    volumes: ["secrets:/secrets:ro", "spool:/spool", *data]
    depends_on:
      worker: { condition: service_healthy }

  dashboard:
    <<: *cloud
    command: wearwire dashboard --host 0.0.0.0 --port 8050
    environment:
      <<: *store
      WEARWIRE_TOKEN_FILE: /secrets/dashboard.secret
    ports: ["127.0.0.1:${WEARWIRE_DASHBOARD_PORT:-8050}:8050"]
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8050/healthz")
    depends_on:
      worker: { condition: service_healthy }

volumes:
  secrets:
  spool:
  store:
