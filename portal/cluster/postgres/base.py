"""Django's PostgreSQL backend, made to keep the promises that the portal's code has from SQLite."""

from collections.abc import Callable
from contextlib import suppress
from json import JSONEncoder, dumps
from typing import Any

from django.db import Error
from django.db.backends.postgresql import base, operations
from django.db.models.expressions import Col, OrderBy
from django.db.models.fields.json import KeyTransform

#: The key of the advisory lock that stands for SQLite's write lock.
WRITE_LOCK = 1

_UNSIGNED = ("PositiveSmallIntegerField", "PositiveIntegerField")
_SIGNED = ("SmallIntegerField", "IntegerField")


class DatabaseOperations(operations.DatabaseOperations):
    integer_field_ranges = (
        operations.DatabaseOperations.integer_field_ranges
        | dict.fromkeys(_UNSIGNED, (0, 2**63 - 1))
        | dict.fromkeys(_SIGNED, (-(2**63), 2**63 - 1))
    )

    def adapt_integerfield_value(self, value: int | None, internal_type: str) -> int | None:
        return value

    def adapt_json_value(self, value: Any, encoder: type[JSONEncoder] | None) -> str:
        return dumps(value, cls=encoder)


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations
    # jsonb would reorder keys, and the order of an opinion's probabilities is that of its labels.
    # Whatever SQLite has stored, of any length or size, must fit too.
    data_types = (
        base.DatabaseWrapper.data_types
        | dict.fromkeys(("JSONField", "CharField", "SlugField"), "text")
        | dict.fromkeys(_UNSIGNED + _SIGNED, "bigint")
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.execute_wrappers.append(self._execute)
        self.named_locks: set[int] = set()

    def try_lock(self, key: int) -> bool:
        with self.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(%s)", [key])
            if is_mine := cursor.fetchone()[0]:
                self.named_locks.add(key)
        return is_mine

    def unlock(self, key: int) -> None:
        # A connection that is closed or broken has given up its locks.
        if key in self.named_locks:
            with suppress(Error), self.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [key])
                self.named_locks.remove(key)

    def get_new_connection(self, conn_params: Any) -> Any:
        """After a restart of the server, the pool's own check would pause longer at each dead connection."""
        connection = super().get_new_connection(conn_params)
        if self.pool:
            try:
                self.pool.check_connection(connection)
            except self.Database.Error:
                self.pool.putconn(connection)
                self.pool.check()
                return super().get_new_connection(conn_params)
        return connection

    def _close(self) -> None:
        # A connection that went back to the pool would keep its locks.
        if self.named_locks and self.connection:
            self.connection.close()
        self.named_locks.clear()
        super()._close()  # type: ignore[misc]

    def set_autocommit(self, autocommit: bool, **options: Any) -> None:  # type: ignore[override]
        """A transaction takes the write lock as it begins, so what it has read stays true until it ends."""
        super().set_autocommit(autocommit, **options)
        if not autocommit:
            try:
                with self.cursor() as cursor:
                    cursor.execute(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})")
            except BaseException:
                # Django does not clean up after a transaction that failed to begin.
                self.close()
                raise

    def _execute(self, execute: Callable[..., Any], sql: Any, values: Any, many: bool, context: Any) -> Any:
        values = _without_nul(values)
        if many or not self.autocommit or not str(sql).startswith(("INSERT", "UPDATE", "DELETE")):
            return execute(sql, values, many, context)
        # Lone writes run beside each other, but never in the middle of a transaction.
        result = execute(f"SELECT pg_advisory_xact_lock_shared({WRITE_LOCK}); {sql}", values, many, context)
        context["cursor"].nextset()
        return result


def _without_nul(value: Any) -> Any:
    """PostgreSQL's text cannot hold it."""
    if type(value) in (list, tuple):
        return type(value)(map(_without_nul, value))
    return value.replace("\0", "\ufffd") if isinstance(value, str) and "\0" in value else value


def _key_of_text(key: Any, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
    column, values, path = key.preprocess_lhs(compiler, connection)
    return f"(({column})::jsonb {key.postgres_nested_operator} %s)", (*values, path)


def _nulls_lowest(order: Any, compiler: Any, connection: Any) -> Any:
    """Other columns are left alone, since their indexes would no longer serve the order."""
    column = getattr(order.expression, "source", order.expression)
    if isinstance(column, Col) and column.target.null and not (order.nulls_first or order.nulls_last):
        order = order.copy()
        setattr(order, "nulls_last" if order.descending else "nulls_first", True)
    return order.as_sql(compiler, connection)


OrderBy.as_postgresql = _nulls_lowest  # type: ignore[attr-defined]
KeyTransform.as_postgresql = _key_of_text  # type: ignore[assignment]
