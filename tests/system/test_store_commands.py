from types import SimpleNamespace

import psycopg
import pytest

from tests.support import invoke, invoke_json
from tests.worker.rig import Rig, save_model, vitals
from wearwire.cli import dashboard
from wearwire.models import model_file
from wearwire.store.database import Store
from wearwire.tables import DataOptions, open_table


@pytest.fixture
def db(tmp_path):
    save_model(model := tmp_path / "model", vitals(100))
    rig = Rig(f"sqlite:///{tmp_path / 'store.db'}", model=model)
    with rig.store:
        rig.send([vitals(64)])
        rig.send_json(72)
        yield tmp_path / "store.db"


def test_status_takes_a_path_and_says_what_is_positive_and_why_a_message_was_refused(db):
    assert invoke_json("status", "--db", db)["readings"] == 64
    said = invoke("status", "--db", db).stdout
    assert "positive class" in said
    assert "json/watch: a message holds one reading" in said


def test_a_misspelt_stream_or_device_is_pointed_out(db, tmp_path):
    for command in (["status"], ["export", "alerts", "--out", tmp_path / "a.csv"], ["bind", "x"]):
        assert "has 'default'" in invoke(*command, "--db", db, "--stream", "defualt").stderr
    assert "'bed1'" in invoke("bind", "bed1", "ann", "--db", db).stderr
    assert invoke("bind", "bed-1", "ann", "--db", db).stderr == ""


def test_a_version_is_saved_but_never_over_the_store(db, tmp_path):
    assert invoke("models", "--db", db, "--save", 1, db).exit_code == 2
    invoke_json("models", "--db", db, "--save", 1, saved := tmp_path / "saved")
    assert model_file.load(saved).method == "logistic"


def test_the_dashboard_waits_however_long_a_worker_takes_to_make_the_store(
    db_url, monkeypatch, capsys
):
    naps = []

    def nap(_):
        naps.append(3600)
        if len(naps) == 3:
            Store(db_url, create=True).engine.dispose()

    monkeypatch.setattr(dashboard, "time", SimpleNamespace(sleep=nap, monotonic=lambda: sum(naps)))
    with dashboard.await_store(db_url):
        assert capsys.readouterr().err.count("Waiting") == 1


def test_a_key_that_sql_cannot_spell_is_exported_to_parquet(tmp_path):
    rig, out = Rig(f"sqlite:///{tmp_path / 'keys.db'}"), tmp_path / "out.parquet"
    with rig.store:
        rig.send_json({"": 1.5, "x\0y": 2.5})
    invoke_json("export", "readings", "--db", rig.url, "--out", out)
    back = open_table(out, DataOptions(no_label=True)).read()
    assert [back[name][0] for name in back.schema.names[-2:]] == [1.5, 2.5]


@pytest.mark.parametrize("name", ["100%25 sure%.db", "which?mode=ro.db", "a:b#c@d.db"])
@pytest.mark.parametrize("prefix", ["", "sqlite:///"])
def test_a_stores_path_is_taken_as_it_is_written(tmp_path, prefix, name):
    with Store(address := f"{prefix}{tmp_path / name}", create=True) as store:
        Store(store.address).engine.dispose()
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert invoke_json("status", "--db", address)["readings"] == 0


def database(postgres, name, *statements):
    server = f"127.0.0.1:{postgres.port}"
    with psycopg.connect(f"postgresql://wearwire@{server}/postgres", autocommit=True) as admin:
        for statement in (f"CREATE USER {name}", *statements):
            admin.execute(statement)
    return f"postgresql://{name}@{server}/{name}"


@pytest.mark.parametrize("encoding", ["utf8", "sql_ascii"])
def test_rights_to_a_database_are_enough_for_a_store(postgres, encoding):
    make = f"CREATE DATABASE {encoding} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
    grant = f"GRANT ALL ON DATABASE {encoding} TO {encoding}"
    rig = Rig(database(postgres, encoding, make, grant))
    with rig.store:
        rig.send_json({"脈拍": 70, "label": "不整脈"}, device="病床")
        rig.upkeep()
        assert rig.table("predictions").texts("subject").tolist() == ["病床"]
    assert invoke_json("status", "--db", rig.url)["cohorts"][0]["classes"] == ["不整脈"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("guest", "", "needs CREATE"), ("latin", "OWNER latin ENCODING 'LATIN1'", "ENCODING 'UTF8'")],
)
def test_an_unfit_database_is_not_called_damaged(postgres, name, options, message):
    make = f"CREATE DATABASE {name} {options} LOCALE 'C' TEMPLATE template0"
    result = invoke("worker", "--db", database(postgres, name, make))
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
