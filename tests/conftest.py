import os

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    # Tests run side by side, and OpenMP threads that spin while they wait would starve them.
    OMP_WAIT_POLICY="passive",
)

pytest_plugins = [
    "tests.fixtures.cluster",
    "tests.fixtures.commands",
    "tests.fixtures.s3",
    "tests.fixtures.prefect",
    "tests.fixtures.reading",
    "tests.fixtures.models",
]
