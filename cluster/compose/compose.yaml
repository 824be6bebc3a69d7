# Dask, Prefect and an S3 server on one machine, retraining on the schedule in retrain.yaml.
# Only Prefect's pages, S3 and the model server are published, on loopback. See docs/how-to/clusters.md.
name: itl

x-keys: &keys
  AWS_ACCESS_KEY_ID: itl
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?choose a secret for the S3 server}

x-itl: &itl
  image: itl-dist:local
  pull_policy: never
  init: true
  restart: unless-stopped
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_EC2_METADATA_DISABLED: "true"
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: &login itl:${PREFECT_SECRET:?choose a password for Prefect}

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    # All but the S3 port ask for no key, so they stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    restart: unless-stopped

  bucket:
    <<: *itl
    restart: "no"
    command:
      - sh
      - -c
      - >-
        for _ in $$(seq 30); do
        python -c "import s3fs; fs = s3fs.S3FileSystem(); fs.exists('itl') or fs.mkdir('itl')"
        && exit; sleep 2; done; exit 1
    depends_on: [s3]

  scheduler:
    <<: *itl
    build: {context: ../.., dockerfile: cluster/Dockerfile}
    pull_policy: build
    command: dask scheduler --host scheduler --no-dashboard --dashboard-address 127.0.0.1:0

  worker: # It has a thread for each core.
    <<: *itl
    command: >-
      dask worker tcp://scheduler:8786 --memory-limit 4GB
      --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]

  prefect:
    <<: *itl
    command: prefect server start --host 0.0.0.0 --port 4200 --analytics-off
    environment:
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_API_AUTH_STRING: *login
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/itl"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:4200/api/health")
      interval: 5s
      retries: 30

  retrain:
    <<: *itl
    command: itl schedule /config/retrain.yaml
    volumes: ["./retrain.yaml:/config/retrain.yaml:ro"]
    depends_on:
      bucket: {condition: service_completed_successfully}
      prefect: {condition: service_healthy}
      worker: {condition: service_started}

  # Started by --profile serve. It restarts until the registry has a first version.
  serve:
    <<: *itl
    profiles: [serve]
    command: itl serve s3://itl/models --host 0.0.0.0 --port 8000
    environment:
      <<: *keys
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_EC2_METADATA_DISABLED: "true"
      ITL_SERVE_TOKEN: ${ITL_SERVE_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 20s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/health")
      interval: 10s
      start_period: 2m
    depends_on:
      bucket: {condition: service_completed_successfully}

volumes:
  s3:
  prefect:
