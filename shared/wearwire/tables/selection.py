"""--missing and --where: which cells and which rows count."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import duckdb
import duckdb.sqltypes

from wearwire.tables.engine import Engine, cause, identifier, literal, literals
from wearwire.tables.loading import Cells
from wearwire.tables.options import DataOptions
from wearwire.tables.profile import TextRows
from wearwire.tables.spelling import trimmed
from wearwire.tables.type_inference import TypeInference
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind, Role
from wearwire.wire.spelling import PLAIN_NUMBER

# No column of a file has this name, since names are trimmed.
POSITION = " position"


def select(cells: Cells, roles: dict[int, Role], options: DataOptions) -> TextRows:
    relation = "(SELECT rowid AS pos, * FROM cells)"
    grid = TextRows(cells.engine, relation, _blanked(cells, roles, options), cells.rows)
    return _filtered(cells, grid, roles, options) if options.where else grid


def _blanked(cells: Cells, roles: dict[int, Role], options: DataOptions) -> dict[int, str]:
    """Each column's SQL, null where --missing says so. `0` also matches `0.0` and `0,0`."""
    codes = defaultdict(list)
    for rule in options.missing:
        name, _, value = rule.rpartition("=")
        others = [n for n in range(len(cells.names)) if n not in roles]
        for column in others if name == "*" else cells.find_all(name, "--missing"):
            codes[column].append(value.strip())
    sql = {n: f"v{n}" for n in range(len(cells.names))}
    for n, values in codes.items():
        test = f"{trimmed(sql[n])} IN ({literals(values)})"
        if numbers := [f"{literal(v)}::DOUBLE" for v in values if re.fullmatch(PLAIN_NUMBER, v)]:
            test += f" OR try_cast(replace(v{n}, ',', '.') AS DOUBLE) IN ({', '.join(numbers)})"
        sql[n] = f"(CASE WHEN {test} THEN NULL ELSE v{n} END)"
    return sql


def _filtered(
    cells: Cells, grid: TextRows, roles: dict[int, Role], options: DataOptions
) -> TextRows:
    """Kinds and classes are decided after this, so rows that are left out have no say in them."""
    engine, where = cells.engine, options.where or ""
    spelled = where.replace('""', '"').casefold()
    mentioned = [n for n, name in enumerate(cells.names) if name.casefold() in spelled]
    # Without roles, `subject < 5` compares numbers, and a bad time can be filtered out.
    labels: dict[int, Role] = {n: role for n, role in roles.items() if role is Role.LABEL}
    values = [f"pos AS {identifier(POSITION)}"]
    for n, typed in TypeInference(cells, grid, labels, options).decide(mentioned).items():
        sql = typed.sql
        if typed.kind is Kind.CATEGORY:
            sql = category_value(sql, typed.categories)
        values.append(f"{sql} AS {identifier(cells.names[n])}")
    judge(engine, f"SELECT {', '.join(values)} FROM {grid.relation}", where, grid.rows)
    [(kept,)] = engine.run(f"""CREATE TABLE kept AS SELECT every.*
        FROM {grid.relation} AS every POSITIONAL JOIN wanted AS w(pos, keep) WHERE keep""")
    engine.run("DROP TABLE cells; DROP TABLE wanted")
    if not kept:
        raise DataError(f"--where {where!r} leaves none of the {cells.rows:,} rows")
    return replace(grid, relation="kept", rows=kept)


def category_value(index: str, categories: Sequence[str]) -> str:
    """SQL for the category at an index. Categories that are all numbers compare as numbers."""
    numbers = all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", c) for c in categories)
    return f"([{literals(categories)}]::VARCHAR[])[{index} + 1]" + "::DOUBLE" * numbers


def judge(engine: Engine, query: str, where: str, count: int) -> None:
    """Fill the table `wanted` with the position of each of a query's rows, and its verdict."""
    try:
        # The parser takes one expression and no more, and the engine is sealed by now.
        rows = engine.connection.sql(query)
        condition = duckdb.SQLExpression(where).cast(duckdb.sqltypes.BOOLEAN)
        judged = rows.select(duckdb.ColumnExpression(POSITION), condition)
        judged.order("#1").to_table("wanted")
    except duckdb.Error as error:
        raise DataError(
            f"--where {where!r}: {cause(error)}. Put text in 'single quotes', and a column's "
            'name in "double quotes"'
        ) from error
    if judged.columns[2:] or engine.run("SELECT count(*) FROM wanted") != [(count,)]:
        raise DataError(f"--where {where!r} must give one true or false for each row")
