# Every node of a cluster, from cadsearch's source folder. See docs/clusters.md.
#
#   docker build --file deploy/Dockerfile --tag cadsearch .
FROM python:3.11-slim AS build

# LIBLINEAR is compiled as it installs.
RUN apt-get update && apt-get install --yes --no-install-recommends build-essential
RUN python -m venv /opt/cadsearch

ARG EXTRAS=cluster
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY cadsearch cadsearch
COPY search_spaces search_spaces
RUN /opt/cadsearch/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"


FROM python:3.11-slim

# KubeRay's health checks call wget, and its login shells reset PATH.
# Ray probes cloud-metadata addresses, whatever it is told, unless HOME holds that YAML file.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 wget \
    && rm -r /var/lib/apt/lists/* \
    && echo 'PATH=/opt/cadsearch/bin:$PATH' >/etc/profile.d/cadsearch.sh \
    && useradd --create-home --uid 1000 ray \
    && echo '{}' >/home/ray/ray_bootstrap_config.yaml
COPY --from=build /opt/cadsearch /opt/cadsearch

# Ray posts one usage report even when told not to, hence the dead address.
ENV PATH=/opt/cadsearch/bin:$PATH \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    MLFLOW_DISABLE_TELEMETRY=true

USER 1000
WORKDIR /home/ray
CMD ["cadsearch", "--help"]
