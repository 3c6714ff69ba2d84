# A team's MLflow server. See docs/tracking-server.md.
name: cadsearch-tracking

services:
  mlflow:
    build:
      context: ..
      dockerfile: tracking/Dockerfile
    environment:
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?choose 12 characters or more}
      PGHOST: postgres
      PGUSER: mlflow
      PGDATABASE: mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose one, as with openssl rand -hex 16}
      TRACKING_HOST: 0.0.0.0 # inside the container; `ports` decides who can reach it
      TRACKING_URLS: http://mlflow:5000 ${TRACKING_URLS:-}
    ports:
      - ${TRACKING_HOST:-127.0.0.1}:${TRACKING_PORT:-5000}:5000
    networks: [default, database]
    volumes:
      - artifacts:/artifacts
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 10s
      start_period: 2m
    init: true
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one, as with openssl rand -hex 16}
    networks: [database]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the temporary server of a first start does not answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

networks:
  database:
    internal: true

volumes:
  artifacts:
  database:
