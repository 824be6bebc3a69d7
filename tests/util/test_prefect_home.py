import pytest
from prefect.settings import temporary_settings

from itl_dist import ItlError
from itl_dist.flows.server import local_server, start_embedded_server


@pytest.mark.parametrize("start", [start_embedded_server, lambda: local_server().__enter__()])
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
