site_name: itl-dist
site_dir: build/site
strict: true
use_directory_urls: false  # So that the pages open from the disk, with no server.
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [itl_dist, CHANGELOG.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The theme's fonts would come from another host.
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            inherited_members: true
            filters: ["!^_", "!^(kernel_is_free|is_recorded)$"]
            show_root_heading: true
            show_bases: false
            show_source: false
            separate_signature: true

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-model.md
      - tutorials/tutorial.md
      - tutorials/forecasting.md
      - tutorials/pricing.md
  - How-to:
      - Models:
          - how-to/tasks.md
          - how-to/censored.md
          - how-to/classes.md
          - how-to/targets.md
          - how-to/lasso.md
          - how-to/calibration.md
          - how-to/weights.md
          - how-to/monotone.md
          - how-to/explanations.md
          - how-to/reports.md
          - how-to/backtests.md
          - how-to/series.md
          - how-to/forecasts.md
      - Large data:
          - how-to/lake.md
          - how-to/scale.md
          - how-to/clusters.md
      - Production:
          - how-to/operations.md
          - how-to/monitoring.md
          - how-to/serving.md
          - how-to/export.md
  - Background:
      - background/method.md
      - background/families.md
      - background/distribution.md
      - background/forecaster.md
      - background/gate.md
      - background/large-fits.md
      - background/benchmarks.md
      - background/paper.md
  - Reference:
      - Python API:
          - reference/api/settings.md
          - reference/api/quantile.md
          - reference/api/expectile.md
          - reference/api/cost.md
          - reference/api/level-set.md
          - reference/api/svr.md
          - reference/api/lasso.md
          - reference/api/forecaster.md
          - reference/api/load.md
          - reference/api/reports.md
      - Commands and flows:
          - reference/commands.md
          - reference/config.md
          - reference/flows.md
      - Data and results:
          - reference/input.md
          - reference/parquet-zarr.md
          - reference/notices.md
          - reference/scores.md
          - reference/format.md
      - Releases:
          - reference/compatibility.md
          - CHANGELOG.md
