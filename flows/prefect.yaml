# Deployments for a Prefect work pool. From this folder, with PREFECT_API_URL set:
#
#   export ITL_CONFIG=/absolute/path/to/config.yaml
#   prefect worker start --pool itl --type process &
#   prefect --no-prompt deploy --all
#
# Workers need itl-dist installed, and no copy of this folder. They run each flow in a temporary
# folder, so every path among the parameters must be absolute, or a URL for data and models.
name: itl-dist
pull: []

deployments:
  - name: nightly
    entrypoint: itl_dist.flows.retraining.retrain
    work_pool: {name: itl}
    parameters:
      config: "{{ $ITL_CONFIG }}"
    # A run that falls due during another is cancelled, so that none pile up.
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    schedules:
      - {cron: "0 2 * * *", timezone: UTC}

  # prefect deployment run itl-train/on-demand -p out=/absolute/model.zarr
  - name: on-demand
    entrypoint: itl_dist.flows.training.train
    work_pool: {name: itl}
    parameters:
      config: "{{ $ITL_CONFIG }}"

  # prefect deployment run itl-score/batch -p data=/absolute/new.csv -p out=/absolute/out.parquet
  - name: batch
    entrypoint: itl_dist.flows.scoring.score
    work_pool: {name: itl}
    parameters:
      config: "{{ $ITL_CONFIG }}"

  # Needs the config's score and monitor sections. Decay emits the event itl.monitor.decayed.
  - name: daily
    entrypoint: itl_dist.flows.monitoring.monitor
    work_pool: {name: itl}
    parameters:
      config: "{{ $ITL_CONFIG }}"
