# A Ray head, its workers and the tracking server, on one machine. See docs/clusters.md.
# Its variables come from deploy/.env or the environment, and reach the included file too.
name: cadsearch

include:
  - ../tracking/compose.yaml

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      EXTRAS: ${EXTRAS:-cluster}
  # Ray keeps the cohort here only if --object-store-memory fits, and otherwise on the disk.
  shm_size: 2gb
  init: true

x-ray-settings: &ray-settings
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?choose one, as with openssl rand -hex 32}
  RAY_USAGE_STATS_ENABLED: "0"
  RAY_USAGE_STATS_REPORT_URL: http://127.0.0.1:9/

services:
  head:
    <<: *node
    # - Left alone, Ray would advertise its address on `default`, which workers cannot reach.
    # - 0.0.0.0 is inside the container; `ports` decides who can reach the dashboard.
    command:
      - sh
      - -c
      - >-
        exec ray start --block --head --port=6379 --num-cpus=0 --object-store-memory=2000000000
        --node-ip-address="$$(getent hosts ray-head | cut -d ' ' -f 1)" --dashboard-host=0.0.0.0
    environment:
      <<: *ray-settings
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: ${MLFLOW_TRACKING_USERNAME:-admin}
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_TRACKING_PASSWORD:-${MLFLOW_AUTH_ADMIN_PASSWORD:?set it in deploy/.env}}
    ports:
      - 127.0.0.1:8265:8265
    networks:
      default: {}
      ray:
        aliases: [ray-head] # `head` has an address on each network, and this name on one
    volumes:
      - ${DATA:?name the folder that holds your tables}:/data:ro
    depends_on:
      mlflow:
        condition: service_healthy
    healthcheck:
      test: [CMD, ray, health-check, --address=127.0.0.1:6379]
      interval: 30s
      start_period: 1m

  worker:
    <<: *node
    command: >-
      ray start --block --address=ray-head:6379 --num-cpus=${WORKER_CPUS:-2}
      --object-store-memory=2000000000
    environment: *ray-settings
    networks: [ray]
    scale: ${WORKERS:-2}
    depends_on:
      head:
        condition: service_healthy
    restart: on-failure

networks:
  ray:
    internal: true # workers reach the head and nothing else
