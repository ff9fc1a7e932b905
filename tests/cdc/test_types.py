"""Every source makes the same key of the same value, in the log and in a backfill."""

import json
from typing import Any

from .pipeline import DatabasePipeline

# For each column: its text in a key, and its type and literal in MySQL and in PostgreSQL.
SHARED = {
    "small": ("-32768", "smallint", "smallint", "-32768"),
    "big": ("-9007199254740993", "bigint", "bigint", "-9007199254740993"),
    "price": (
        "-12345678901234567890.50",
        "decimal(30,2)",
        "numeric(30,2)",
        "-12345678901234567890.5",
    ),
    "cent": ("0.05", "decimal(4,2)", "numeric(4,2)", "0.05"),
    "single": ("3.14", "float", "real", "3.14"),
    "wide": ("0.0000001", "double", "double precision", "1e-7"),
    "flag": ("1", "boolean", "boolean", "true"),
    "day": ("2023-03-09", "date", "date", "'2023-03-09'"),
    "clock": ("10:13:03.5", "time(3)", "time(3)", "'10:13:03.500'"),
    "moment": ("2023-03-23 14:30:00", "datetime", "timestamp", "'2023-03-23 14:30:00'"),
    "instant": (
        "2023-03-23 14:30:05.12",
        "timestamp(6) NULL",
        "timestamptz",
        "'2023-03-23 14:30:05.12'",
    ),
    "word": ("né€", "char(100)", "char(100)", "'né€'"),
    "size": ("it's", "enum('s','it''s')", "text", "'it''s'"),
}
KEY_TEXTS = {name: column[0] for name, column in SHARED.items()} | {"raw": "00ff00"}

# For each column: its JSON, its type and its literal.
MYSQL_ONLY: dict[str, tuple[Any, str, str]] = {
    "exact": ("-7.0123456789012", "decimal(20,13)", "-7.0123456789012"),
    "part": ("0.000000001", "decimal(9,9)", "0.000000001"),
    "billion": ("1000000000", "decimal(18,0)", "1000000000"),
    "huge": (2**64 - 1, "bigint unsigned", str(2**64 - 1)),
    "medium": (-8388608, "mediumint", "-8388608"),
    "padded": (7, "tinyint(3) zerofill", "7"),
    "bits": (1025, "bit(11)", "1025"),
    "made": (2023, "year", "2023"),
    "span": ("-838:59:58.25", "time(2)", "'-838:59:58.25'"),
    "brief": ("-00:00:00.000001", "time(6)", "'-00:00:00.000001'"),
    "fine": ("9999-12-31 23:59:59.9999", "datetime(4)", "'9999-12-31 23:59:59.9999'"),
    "colours": ("r,b", "set('r','g','b')", "'b,r'"),
    "western": ("é€", "varchar(300) charset latin1", "'é€'"),
    "chinese": ("中文", "text charset gbk", "'中文'"),
    "nothing": (None, "mediumblob", "NULL"),
}
OWN: dict[str, dict[str, tuple[Any, str, str]]] = {
    "mysql": MYSQL_ONLY
    | {
        "doc": ('{"a":[1,"b c",null]}', "json", '\'{"a": [1, "b c", null]}\''),
        "built": (
            '{"b":[1.50,-0.05,0.00],"c":{},"aa":2.5}',
            "json",
            "JSON_OBJECT('aa', 25e-1, 'c', JSON_OBJECT(), 'b', JSON_ARRAY(1.50, -0.05, 0.00))",
        ),
    },
    "mariadb": MYSQL_ONLY
    | {
        "guid": (
            "123e4567-e89b-12d3-a456-426614174000",
            "uuid",
            "'123e4567-e89b-12d3-a456-426614174000'",
        ),
        "address": ("2001:db8::", "inet6", "'2001:db8::'"),
        "long_key": ("x", "text UNIQUE", "'x'"),
    },
    "postgres": {
        "doc": ('{"a":[1,"b c",null]}', "jsonb", '\'{"a": [1, "b c", null]}\''),
        "odd": ("NaN", "real", "'NaN'"),
        "list": ("{1,2}", "int[]", "'{1,2}'"),
    },
}


def key_rule(columns: list[str]) -> str:
    return (
        f'table = "{{db}}.things"\ndelete = {json.dumps([f"{own}=${{{own}}}" for own in columns])}'
    )


def test_each_type_has_one_text_form(cdc: DatabasePipeline) -> None:
    is_postgres = cdc.database.kind == "postgres"
    own = OWN[cdc.database.kind]
    columns = {
        name: (column[2 if is_postgres else 1], column[3]) for name, column in SHARED.items()
    }
    columns |= {name: column[1:] for name, column in own.items()}
    columns["raw"] = ("bytea", r"'\x00ff00'") if is_postgres else ("binary(3)", "x'00ff'")
    definitions = ", ".join(f"{name} {declared}" for name, (declared, _) in columns.items())
    values = ", ".join(literal for _, literal in columns.values())
    cdc.sql(f"CREATE TABLE things (id int PRIMARY KEY, {definitions})")
    cdc.sql("SET TIME ZONE 'UTC'" if is_postgres else "SET time_zone = '+00:00'")
    if is_postgres:
        cdc.sql("ALTER TABLE things REPLICA IDENTITY FULL")
    cdc.sql(f"INSERT INTO things VALUES (1, {values})")

    cdc.sinks = ['url = "file://out.jsonl"\ntables = ["{db}.things"]\nbackfill = true']
    cdc.run(key_rule(list(KEY_TEXTS)))
    cdc.fill([*(f"{name}={text}" for name, text in KEY_TEXTS.items()), "price=1"])
    cdc.after("", "DELETE FROM things")
    assert cdc.keys() == {"price=1"}

    out = cdc.file.with_name("out.jsonl")
    cdc.instance.wait_until(lambda: out.read_text().count("\n") == 2)
    read, deleted = map(json.loads, out.read_text().splitlines())
    assert read["after"] == deleted["before"]
    assert {name: read["after"][name] for name in own} == {
        name: column[0] for name, column in own.items()
    }
