import os
import stat

import pytest

from clinic import home


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    monkeypatch.setenv("EUVOLEM_HOME", str(tmp_path))
    for service in ("DATABASE_URL", "REDIS_URL"):
        monkeypatch.setenv(service, "an installation's own")


def test_the_secret_key_is_made_once_and_only_its_owner_can_read_it(tmp_path):
    assert home.secret_key() == home.secret_key() == (tmp_path / "secret_key").read_text()
    assert stat.S_IMODE((tmp_path / "secret_key").stat().st_mode) == 0o600


def test_the_demo_has_its_own_folder_and_no_outside_services(tmp_path):
    for _ in range(2):
        home.enter_demo()
        assert (home.folder(), home.is_simulated()) == (tmp_path / "demo", True)
    assert not {"DATABASE_URL", "REDIS_URL"} & set(os.environ)


def test_the_demo_never_adopts_a_folder_that_holds_real_records(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/euvolem.sqlite3").touch()

    with pytest.raises(SystemExit, match="holds other files"):
        home.enter_demo()
    assert not home.is_simulated()
