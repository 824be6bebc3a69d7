"""Configs as people write and save them."""

from pathlib import Path

import pytest

from itl_dist._util.errors import InputError
from itl_dist.estimators import ESTIMATORS
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.retrain.run import registry_of

EXAMPLES = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))
SMALLEST = "data:\n  source: sales.csv\n  target: unités\nregistry: models\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **overrides):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return Config.read(tmp_path / "config.yaml", **overrides)

    return read


def test_the_examples_are_complete_and_cover_every_family():
    configs = [Config.read(path) for path in EXAMPLES]
    assert all(registry_of(config).location for config in configs)
    assert {config.model["task"] for config in configs} == {*ESTIMATORS, "forecast"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_mean_the_same(read, encoding):
    assert read(SMALLEST.replace("\n", "\r\n") + "model:\r\n", encoding) == read(SMALLEST)


def test_paths_in_the_file_start_at_its_folder_and_flags_do_not(read, tmp_path):
    config = read(SMALLEST)
    assert config.data.source == str(tmp_path / "sales.csv")
    assert config.registry == str(tmp_path / "models")
    assert read(SMALLEST, data={"source": "other.csv"}).data.source == "other.csv"
    assert read("registry: s3://bucket/models").registry == "s3://bucket/models"


def test_a_cluster_flag_replaces_the_files_other_kind_of_cluster(read):
    cluster = read("cluster: {workers: 2}", cluster={"scheduler": "tcp://127.0.0.1:1"}).cluster
    assert (cluster.scheduler, cluster.workers) == ("tcp://127.0.0.1:1", None)


def test_names_stay_as_typed_and_settings_take_their_own_types(read):
    config = read(
        "data: {target: no, drop: [on, 2024, 010, 1.10, 2:30, 2024-01-01]}\n"
        "model: {calibration: no, regularization: 1e-3}\nretrain: {warm_start: off}"
    )
    assert config.data.target == "no"
    assert config.data.drop == ["on", "2024", "010", "1.10", "2:30", "2024-01-01"]
    assert config.retrain.warm_start is config.estimator().calibration is False
    assert config.estimator().regularization == 0.001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data:\n\ttarget: y", r"line 2: .*character '\\t'"),
        ("registry: a\nregistry: b", "line 2: the key 'registry' is given twice"),
        ("data:\n  <<: {weight: w}\n  target: a\n  target: b", "line 4: the key 'target'"),
        ("data: {target: y", "line 1"),
        ("data:\xa0\n  target: y", "no-break spaces"),
        ("", "must hold keys"),
        pytest.param("#" * 2**21, "over 1 MB", id="large"),
        ("data: sales.csv", "data: this takes keys"),
        ("gate: {fractoin: 0.1}", "gate.fractoin: no such key"),
        ("model: {n_trees: 0}", "model.n_trees"),
        ("retrain: {window: 30}", "needs model.time_column"),
        ("schedule: {interval: 5, cron: '0 2 * * *'}", "either interval"),
        ("schedule: {interval: 0}", "schedule.interval"),
        ("schedule: {interval: 5, timezone: Paris}", "schedule.timezone"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("key", ["unknown", "registry", "model:\n  kernel", "data:\n  drop"])
@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"])
def test_nested_aliases_are_refused_before_they_are_expanded(read, key, level):
    levels = [f"&a{k + 1} " + level.format(", ".join([f"*a{k}"] * 9)) for k in range(12)]
    with pytest.raises(InputError, match=r"line \d: its aliases expand to over 1 MB"):
        read(f"{key}: [&a0 {{x: 1}}, {', '.join(levels)}]")


def test_an_alias_may_repeat_a_value_but_not_hold_itself(read):
    assert read("data: {target: &y sales, drop: [*y]}").data.drop == ["sales"]
    with pytest.raises(InputError, match="nested too deeply"):
        read("model: &a {kernel: *a}")


def test_a_legacy_encoding_is_refused(read):
    with pytest.raises(InputError, match="UTF-8"):
        read(SMALLEST, "latin-1")
