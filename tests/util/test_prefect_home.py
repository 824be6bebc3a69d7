import os

import pytest
from prefect.settings import temporary_settings

from itl_dist import ItlError
from itl_dist.flows.server import stored_password
from itl_dist.flows.training import train


@pytest.mark.parametrize("start", [lambda: train("config.yaml", "model.zarr"), stored_password])
@pytest.mark.parametrize("obstacle", ["file", "folder"])
def test_a_home_that_cannot_hold_the_database_is_refused_at_once(tmp_path, start, obstacle):
    home = tmp_path / "home"
    # Unlike a permission, these stop root too.
    home.touch() if obstacle == "file" else (home / "prefect.db").mkdir(parents=True)
    settings = {
        "PREFECT_HOME": home,
        "PREFECT_API_URL": None,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home}/prefect.db",
    }
    with temporary_settings(settings), pytest.raises(ItlError, match="set PREFECT_HOME to a"):
        start()


def test_the_password_is_private_and_kept_until_others_can_read_it(tmp_path):
    with temporary_settings({"PREFECT_HOME": tmp_path}):
        first, path = stored_password()
        assert os.stat(path).st_mode & 0o777 == 0o600
        assert stored_password()[0] == first
        os.chmod(path, 0o644)
        assert stored_password()[0] != first
        assert os.stat(path).st_mode & 0o777 == 0o600
