"""Real MySQL, MariaDB and PostgreSQL servers, with their default row metadata."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import psycopg
import pymysql

from support import HOST, reserve_port, wait_until

PASSWORD = "s3cret/pw"
ENCODED_PASSWORD = "s3cret%2Fpw"
# PostgreSQL refuses to run as root.
SERVER_USER = "nobody" if os.geteuid() == 0 else None

Rows = list[tuple[Any, ...]]


def execute(connection: Any, *statements: str) -> Rows:  # noqa: ANN401
    """Returns the rows of the last statement."""
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return list(cursor.fetchall()) if cursor.description else []


class Database:
    """A server whose files and process last as long as the stack."""

    kind = ""
    user: str | None = None

    def __init__(self, stack: ExitStack, *options: str) -> None:
        self.stack = stack
        self.options = options
        self.port = reserve_port(stack)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="larder-cdc-")))
        self.data = self.folder / "data"
        self.process: subprocess.Popen[bytes] | None = None
        stack.callback(self.kill)

    @property
    def url(self) -> str:
        raise NotImplementedError

    def command(self) -> Sequence[str]:
        raise NotImplementedError

    def connect(self) -> Any:  # noqa: ANN401
        """As an administrator, in autocommit."""
        raise NotImplementedError

    def create_namespace(self, name: str) -> None:
        """A database or schema, with the grants that the manual names."""
        raise NotImplementedError

    def tidy(self) -> None:
        """Frees what a finished pipeline left in the server."""

    def replica(self, stack: ExitStack) -> "Database":
        raise NotImplementedError

    def pause_replication(self) -> None:
        raise NotImplementedError

    def resume_replication(self) -> None:
        raise NotImplementedError

    def promote(self) -> None:
        raise NotImplementedError

    def series(self, count: int) -> str:
        """A table whose column `n` runs from 1."""
        digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
        places = range(len(str(count - 1)))
        number = " + ".join(f"t{place}.d * {10**place}" for place in places)
        tables = ", ".join(f"({digits}) AS t{place}" for place in places)
        return f"(SELECT 1 + {number} AS n FROM {tables} WHERE {number} < {count}) AS series"

    def start(self) -> Self:
        with (self.folder / "log").open("ab") as log:
            self.process = process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, user=self.user, process_group=0, cwd="/"
            )

        def is_up() -> bool:
            assert process.poll() is None, (self.folder / "log").read_text()
            with suppress(pymysql.Error, psycopg.Error):
                self.admin = self.connect()
                return True
            return False

        wait_until(is_up)
        return self

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def sql(self, *statements: str) -> Rows:
        return execute(self.admin, *statements)


class Mysql(Database):
    kind = "mysql"
    replica_word = "REPLICA"
    unsynced = ("--innodb-flush-method=nosync", "--innodb-doublewrite=OFF")

    @property
    def url(self) -> str:
        return f"mysql://cdc:{ENCODED_PASSWORD}@{HOST}:{self.port}"

    def base_command(self, program: str) -> list[str]:
        as_root = ["--user=root"] if SERVER_USER else []
        return [program, "--no-defaults", f"--datadir={self.data}", *as_root]

    def shared_options(self) -> list[str]:
        return [
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--server-id={self.port}",
            f"--socket={self.folder}/socket",
            "--skip-name-resolve",
            "--log-bin=binlog",
            "--relay-log=relay",
            "--performance-schema=OFF",
            "--sync-binlog=0",
            "--innodb-flush-log-at-trx-commit=2",
            *self.options,
        ]

    def command(self) -> Sequence[str]:
        gtids = ["--gtid-mode=ON", "--enforce-gtid-consistency", "--mysqlx=OFF", *self.unsynced]
        return [
            *self.base_command(os.environ["LARDER_MYSQL_SERVER"]),
            *gtids,
            *self.shared_options(),
        ]

    def make_files(self) -> None:
        initialize = [
            *self.base_command(os.environ["LARDER_MYSQL_SERVER"]),
            "--initialize-insecure",
            *self.unsynced,
        ]
        subprocess.run(initialize, check=True, capture_output=True)

    def initialize(self) -> Self:
        # Making the files takes seconds, so later servers copy the first one's.
        if self.kind not in TEMPLATES:
            self.make_files()
            TEMPLATES[self.kind] = tempfile.TemporaryDirectory(prefix="larder-cdc-")
            shutil.copytree(self.data, TEMPLATES[self.kind].name, dirs_exist_ok=True)
        else:
            shutil.copytree(TEMPLATES[self.kind].name, self.data, ignore=lambda *_: ["auto.cnf"])
        return self.start()

    def set_up(self) -> Self:
        self.initialize().sql(
            f"CREATE USER cdc IDENTIFIED BY '{PASSWORD}'",
            "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc",
        )
        return self

    def connect(self) -> Any:  # noqa: ANN401
        return pymysql.connect(unix_socket=f"{self.folder}/socket", user="root", autocommit=True)

    def create_namespace(self, name: str) -> None:
        self.sql(f"CREATE DATABASE {name}", f"GRANT SELECT ON {name}.* TO cdc", f"USE {name}")

    def follow(self, primary: Database) -> None:
        self.sql(
            f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '{HOST}', SOURCE_PORT = {primary.port},"
            f" SOURCE_USER = 'cdc', SOURCE_PASSWORD = '{PASSWORD}', SOURCE_AUTO_POSITION = 1,"
            " GET_SOURCE_PUBLIC_KEY = 1"
        )

    def replica(self, stack: ExitStack) -> "Mysql":
        replica = type(self)(stack).initialize()
        replica.follow(self)
        replica.resume_replication()
        wait_until(lambda: replica.sql("SELECT 1 FROM mysql.user WHERE user = 'cdc'"))
        return replica

    def pause_replication(self) -> None:
        self.sql(f"STOP {self.replica_word}")

    def resume_replication(self) -> None:
        self.sql(f"START {self.replica_word}")

    def promote(self) -> None:
        self.pause_replication()


class Mariadb(Mysql):
    kind = "mariadb"
    replica_word = "SLAVE"

    def command(self) -> Sequence[str]:
        rows = ["--binlog-format=ROW", "--log-slave-updates", "--character-set-server=utf8mb4"]
        return [
            *self.base_command(os.environ["LARDER_MARIADB_SERVER"]),
            *rows,
            *self.shared_options(),
        ]

    def make_files(self) -> None:
        options = [
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
            "--skip-name-resolve",
        ]
        install = ["mariadb-install-db", "--no-defaults", f"--datadir={self.data}", *options]
        subprocess.run([*install, "--innodb-log-file-size=8M"], check=True, capture_output=True)

    def follow(self, primary: Database) -> None:
        self.sql(
            f"CHANGE MASTER TO MASTER_HOST = '{HOST}', MASTER_PORT = {primary.port},"
            f" MASTER_USER = 'cdc', MASTER_PASSWORD = '{PASSWORD}', MASTER_USE_GTID = slave_pos"
        )


class Postgres(Database):
    kind = "postgres"
    user = SERVER_USER

    def __init__(self, stack: ExitStack, *options: str) -> None:
        super().__init__(stack, *options)
        if self.user:
            shutil.chown(self.folder, self.user)

    @property
    def url(self) -> str:
        return f"postgres://cdc:{ENCODED_PASSWORD}@{HOST}:{self.port}/postgres"

    def program(self, name: str) -> str:
        return str(Path(os.environ["LARDER_POSTGRES_SERVER"]).with_name(name))

    def command(self) -> Sequence[str]:
        settings = [
            f"listen_addresses={HOST}",
            f"port={self.port}",
            f"unix_socket_directories={self.folder}",
            "wal_level=logical",
            "fsync=off",
            *self.options,
        ]
        return [self.program("postgres"), "-D", str(self.data), *(f"--{own}" for own in settings)]

    def run(self, name: str, *args: str) -> None:
        command = [self.program(name), "-D", str(self.data), "-U", "admin", "--no-sync", *args]
        subprocess.run(command, check=True, capture_output=True, user=self.user, cwd="/")

    def set_up(self) -> Self:
        self.run(
            "initdb", "--auth-local=trust", "--auth-host=scram-sha-256", "-E", "UTF8", "--no-locale"
        )
        self.start().sql(
            "CREATE ROLE app",
            f"CREATE ROLE cdc LOGIN REPLICATION PASSWORD '{PASSWORD}' IN ROLE app",
            "GRANT CREATE ON DATABASE postgres TO cdc",
        )
        return self

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        super().stop(how)

    def kill(self) -> None:
        # Its children have process groups of their own, and only it can end them.
        self.stop(signal.SIGQUIT)

    def connect(self) -> Any:  # noqa: ANN401
        place = f"host={self.folder} port={self.port} user=admin dbname=postgres"
        return psycopg.connect(place, autocommit=True, prepare_threshold=None)

    def create_namespace(self, name: str) -> None:
        self.sql(
            f"CREATE SCHEMA {name} AUTHORIZATION app", f"SET search_path = {name}", "SET ROLE app"
        )

    def tidy(self) -> None:
        if self.process:
            self.sql("RESET ROLE")
            wait_until(lambda: not self.sql("SELECT 1 FROM pg_replication_slots WHERE active"))
            self.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")

    def series(self, count: int) -> str:
        return f"generate_series(1, {count}) AS n"

    def replica(self, stack: ExitStack) -> "Postgres":
        replica = Postgres(stack)
        replica.run(
            "pg_basebackup", "-h", str(self.folder), "-p", str(self.port), "-R", "-c", "fast"
        )
        return replica.start()

    def pause_replication(self) -> None:
        self.sql("SELECT pg_wal_replay_pause()")
        wait_until(lambda: self.sql("SELECT pg_get_wal_replay_pause_state()") == [("paused",)])

    def resume_replication(self) -> None:
        self.sql("SELECT pg_wal_replay_resume()")

    def promote(self) -> None:
        self.sql("SELECT pg_promote()")


TEMPLATES: dict[str, tempfile.TemporaryDirectory[str]] = {}
KINDS: dict[str, type[Mysql] | type[Postgres]] = {
    "mysql": Mysql,
    "mariadb": Mariadb,
    "postgres": Postgres,
}
