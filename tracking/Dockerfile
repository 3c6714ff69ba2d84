FROM python:3.11-slim

COPY constraints.txt /tmp/
RUN pip install --no-cache-dir --constraint /tmp/constraints.txt 'mlflow[auth]' psycopg2-binary \
    && useradd --create-home mlflow \
    && install --directory --owner=mlflow /artifacts
COPY tracking/start tracking/auth.ini /opt/tracking/

USER mlflow
WORKDIR /home/mlflow
ENV MLFLOW_DISABLE_TELEMETRY=true
EXPOSE 5000
CMD ["/opt/tracking/start", "/artifacts"]
