# One image for the scheduler, the workers, the driver and Prefect, so that their releases agree.
# From the repository's root: docker build -f cluster/Dockerfile -t itl-dist:local .
FROM python:3.11-slim-bookworm

# LightGBM needs the OpenMP runtime. Debian keeps only the newest version of a package.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 itl

# For lake tables and other object stores: --build-arg EXTRAS='[delta,iceberg,gcs,azure]'
ARG EXTRAS=""
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY itl_dist /src/itl_dist
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src${EXTRAS}"

COPY cluster/hosts/with-tls.sh /usr/local/bin/
ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 1000
WORKDIR /home/itl
CMD ["itl", "--help"]
