"""Prefect flows. Importing this package turns Prefect's telemetry off, unless it is set."""

import os

for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # This matters only when no server is set, and not every profile turns it on.
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    # The first start of the embedded server can take longer than Prefect's own 20 seconds.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}.items():
    os.environ.setdefault(_name, _value)
