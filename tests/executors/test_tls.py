"""A scheduler that demands certificates, which come from Dask's own configuration."""

import dask
import pytest
from distributed import LocalCluster, Security

from itl_dist._util.errors import ClusterError
from itl_dist.executors import local_cluster
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.config.cluster import Cluster, open_executor
from tests.fixtures.cluster import bits, fit_on, sloped_rows


@pytest.fixture(scope="module")
def secured():
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        memory_limit=0,
        host="127.0.0.1",
        protocol="tls://",
        security=Security.temporary(),
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


def configured(folder, authority, holder):
    texts = {
        "ca-file": authority.tls_ca_file,
        "client.cert": holder.tls_client_cert,
        "client.key": holder.tls_client_key,
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return dask.config.set({f"distributed.comm.tls.{it}": str(folder / it) for it in texts})


def refusal(address):
    with pytest.raises(ClusterError) as error, open_executor(Cluster(scheduler=address)):
        pass
    assert address in str(error.value)
    assert "\n" not in str(error.value)
    return str(error.value)


def test_a_client_with_a_certificate_fits(secured, tmp_path):
    rows = sloped_rows(300)
    with (
        configured(tmp_path, secured.security, secured.security),
        open_executor(Cluster(scheduler=secured.scheduler_address)) as executor,
    ):
        assert bits(fit_on(executor, rows)) == bits(fit_on(ThreadExecutor(1), rows))


def test_a_client_without_the_right_certificate_gets_one_line(secured, tmp_path, monkeypatch):
    monkeypatch.setattr(local_cluster, "CONNECT_SECONDS", 1)
    address = secured.scheduler_address
    assert "needs a certificate" in refusal(address)
    assert "needs tls://" in refusal(address.replace("tls", "tcp"))
    with configured(tmp_path, secured.security, Security.temporary()):
        assert "accepts this certificate" in refusal(address)
