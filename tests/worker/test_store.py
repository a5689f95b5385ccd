import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import JSON, MetaData, create_engine

from tests.support import invoke, invoke_json
from tests.system.test_golden import (
    assert_the_golden_store_goes_on,
    assert_the_second_golden_store_goes_on,
    unpacked,
)
from tests.worker.rig import Rig, cut, vitals
from wearwire.store import driver
from wearwire.store.database import REVISIONS, VERSION_TABLE, Store, StoreUnavailable
from wearwire.store.tables import metadata
from wearwire.tables import DataOptions, open_table
from wearwire.wire.errors import WearwireError


def test_the_migrations_give_the_tables_that_the_code_uses(db_url):
    with Store(db_url, create=True) as store, store.read() as db:
        context = MigrationContext.configure(db, opts={"version_table": VERSION_TABLE})
        changes = [(kind, what.name) for kind, what in compare_metadata(context, metadata)]
    # Each database has its own form of this index.
    other = "frames_by_group" if "postgresql" in db_url else "frames_by_group_and_id"
    assert changes == [("add_index", other)]
    config = Config()
    config.set_main_option("script_location", "wearwire.store:migrations")
    scripts = ScriptDirectory.from_config(config).walk_revisions()
    assert tuple(script.revision for script in scripts) == REVISIONS[::-1]


def test_a_sqlite_store_is_durable_and_private(tmp_path):
    rig = Rig(f"sqlite:///{tmp_path}/new/store.db")
    with rig.store:
        rig.send([vitals(5)])
        assert (rig.sql("PRAGMA synchronous"), rig.sql("PRAGMA journal_mode")) == (
            [(2,)],
            [("wal",)],
        )
        assert {path.stat().st_mode & 0o777 for path in (tmp_path / "new").iterdir()} == {0o600}


def test_nothing_is_receipted_while_the_file_is_away(tmp_path):
    path, away = tmp_path / "store.db", tmp_path / "away.db"
    rig = Rig(f"sqlite:///{path}")
    with rig.store:
        rig.send([vitals(5)])
        path.rename(away)
        for _ in ("missing", "replaced"):
            with pytest.raises(StoreUnavailable, match="moved, replaced or deleted"):
                rig.send([vitals(5, start=5)], first=1)
            path.touch()
        away.replace(path)
        assert rig.send([vitals(5, start=5)], first=1).stored == [1]
        assert len(rig.table("readings")) == 10


def test_a_connection_that_dies_in_a_step_says_why(postgres):
    with Store(postgres.new_schema(), create=True) as store:
        with pytest.raises(StoreUnavailable, match="administrator"), store.write() as db:
            driver.execute(db, "SELECT pg_terminate_backend(pg_backend_pid())")
        with store.write() as db:
            assert driver.execute(db, "SELECT 1") == [(1,)]


def test_an_old_sqlite_is_named_before_any_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(WearwireError, match=r"needs SQLite 3\.35"):
        Store(f"sqlite:///{tmp_path}/store.db", create=True)
    assert not any(tmp_path.iterdir())


def newer(path):
    Store(f"sqlite:///{path}", create=True).engine.dispose()
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")


def foreign(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE frames (x)")


def cut_short(path):
    Store(f"sqlite:///{path}", create=True).engine.dispose()
    path.write_bytes(path.read_bytes()[:5000])


@pytest.mark.parametrize("name", ["status", "worker"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (newer, "newer wearwire"),
        (foreign, "another program"),
        (cut_short, "damaged"),
        (lambda path: path.write_text("pulse,state\n" * 500), "not a store"),
    ],
)
def test_a_store_that_cannot_be_used_gets_a_message_and_is_left_alone(
    tmp_path, name, make, message
):
    make(path := tmp_path / "store.db")
    before = path.read_bytes()
    result = invoke(name, "--db", f"sqlite:///{path}")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "url", ["run.db", "mysql://host/db", "sqlite://", "sqlite:///{}/absent.db"]
)
def test_a_bad_address_is_refused_and_makes_no_file(tmp_path, url):
    result = invoke("status", "--db", url.format(tmp_path))
    assert (result.exit_code, "--db" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_database_password_is_never_shown(postgres):
    url = postgres.new_database().replace("wearwire@", "nobody:s3cret@")
    result = invoke("status", "--db", url)
    assert (result.exit_code, "s3cret" in result.output) == (2, False)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arff"])
def test_export_through_the_command_line(rig, tmp_path, suffix):
    out = tmp_path / f"out.{suffix}"
    assert invoke_json("export", "readings", "--db", rig.url, "--out", out)["rows"] == 0
    rig.send(cut(sent := vitals(300), 64))
    assert invoke_json("export", "readings", "--db", rig.url, "--out", out)["rows"] == 300
    back = open_table(out, DataOptions(no_label=True)).read()
    assert all(back.texts(name).tolist() == sent.texts(name).tolist() for name in sent.schema.names)
    found = invoke_json("status", "--db", rig.url)
    for what in ("predictions", "alerts"):
        assert invoke_json("export", what, "--db", rig.url, "--out", out)["rows"] == found[what] > 0
    shown = invoke("status", "--db", rig.url).stdout
    assert "AUC, served risk" in shown
    assert "flatters" not in shown


def test_status_says_when_the_last_label_flatters_the_online_learner(rig):
    rig.send(cut(vitals(300, ill=[row // 50 % 2 == 1 for row in range(300)]), 64))
    assert "flatters" in invoke("status", "--db", rig.url).stdout


@pytest.mark.parametrize(
    ("revision", "goes_on", "risks", "spools"),
    [
        ("0001", assert_the_golden_store_goes_on, 8, 1),
        ("0002", assert_the_second_golden_store_goes_on, 63, 4),
    ],
)
def test_a_store_of_an_earlier_format_keeps_its_rows_on_either_database(
    db_url, tmp_path, revision, goes_on, risks, spools
):
    """The golden store's rows are copied into its format's tables, and then migrated."""
    path = unpacked(f"store-{revision}.db.xz", tmp_path / "golden.db")
    golden = create_engine(f"sqlite:///{path}")
    engine, old = create_engine(db_url.replace("postgresql:", "postgresql+psycopg:")), MetaData()
    with golden.connect() as source, engine.begin() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", "wearwire.store:migrations")
        command.upgrade(config, revision)
        old.reflect(source)
        for table in (
            t for t in old.tables.values() if t.name not in (VERSION_TABLE, "block_places")
        ):
            for column in table.c:
                column.type = (
                    JSON(none_as_null=True) if isinstance(column.type, JSON) else column.type
                )
            if rows := source.execute(table.select()).mappings().all():
                db.execute(table.insert(), rows)
            if db.dialect.name == "postgresql" and "id" in table.c:
                db.exec_driver_sql(
                    f"SELECT setval(pg_get_serial_sequence('{table.name}', 'id'), 100)"
                )
        db.exec_driver_sql("CREATE VIEW mine AS SELECT * FROM predictions")
        if db.dialect.name == "postgresql":
            db.exec_driver_sql("GRANT SELECT ON predictions TO PUBLIC")
        before = db.exec_driver_sql(mine := "SELECT * FROM mine ORDER BY 1, 2").all()
    golden.dispose()
    engine.dispose()
    rig = Rig(db_url, forget=False)
    with rig.store:
        assert [row[: len(before[0])] for row in rig.sql(mine)] == before != []
        goes_on(rig)
        # A user's own view and grants go on to cover new predictions.
        assert rig.sql("SELECT count(risk) FROM mine") == [(risks,)]
        if "postgresql" in db_url:
            assert rig.sql("SELECT has_table_privilege('public', 'predictions', 'SELECT')")[0][0]
        assert rig.sql("SELECT count(*) FROM spools WHERE readings > 0") == [(spools,)]


def test_a_view_that_stops_an_upgrade_is_named(db_url):
    engine = create_engine(db_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", "wearwire.store:migrations")
        command.upgrade(config, "0002")
        db.exec_driver_sql("CREATE VIEW my_frames AS SELECT digest FROM frames")
    engine.dispose()
    with pytest.raises(WearwireError, match="view my_frames"):
        Store(db_url)
