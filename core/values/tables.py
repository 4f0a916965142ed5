"""A pandas DataFrame or Series as a record: its columns, then what else rebuilding takes.

A column is a list of its cells, so it is shown, compared and stored as any list is. The numbers of
a large table stay NumPy arrays. pandas is used only once a value shows that the program has it.
"""

from __future__ import annotations

import importlib
from typing import Any

TABLES = ("pandas:DataFrame", "pandas:Series")
_LISTED_CELLS = 50_000


def split_table(table: Any) -> dict[str, Any]:
    """The members, by name. Those that are not shown start with an underscore."""
    columns = _columns(table)
    members: dict[str, Any] = {}
    for name, column in zip(column_names(table), columns, strict=True):
        members[name] = cells_of(column, table.size)
    index = table.index
    is_counted = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    labels = table.columns if table.ndim == 2 else table.name
    dtypes = [dtype_of(column) for column in columns]
    members[_unused("_index" if is_counted else "index", members)] = index
    members[_unused("_layout", members)] = labels, dtypes, table.attrs
    return members


def build_table(name: str, parts: list[Any]) -> Any:
    pandas = importlib.import_module("pandas")
    *cells, index, (labels, dtypes, attrs) = parts
    columns = [build_column(*each) for each in zip(cells, dtypes, strict=True)]
    if name == "pandas:Series":
        table = columns[0].rename(None)
        table.name = labels
    else:
        table = pandas.DataFrame(dict(enumerate(columns)), index=range(len(index)))
        table.columns = labels
    table.index, table.attrs = index, attrs
    return table


def column_names(table: Any) -> list[str]:
    """The names by which paths reach the columns: their labels as text, made unique."""
    names: dict[str, None] = {}
    for label in table.columns if table.ndim == 2 else ["values"]:
        names[_unused(str(label), names)] = None
    return list(names)


def cells_of(column: Any, size: int) -> Any:
    is_numeric = type(column.dtype).__module__.startswith("numpy") and not column.dtype.hasobject
    return column.to_numpy(copy=True) if is_numeric and size > _LISTED_CELLS else column.tolist()


def dtype_of(column: Any) -> Any:
    """Its name; or for categories, which a name does not list, the dtype itself."""
    dtype = column.dtype
    if dtype.name == "category":
        return dtype
    if importlib.import_module("pandas").api.types.pandas_dtype(str(dtype)) != dtype:
        raise TypeError("a dtype cannot be had back from its name")
    return str(dtype)


def build_column(cells: Any, dtype: Any) -> Any:
    return importlib.import_module("pandas").Series(cells, dtype=dtype)


class TableCopy:
    """A copy of a table, equal to another if nothing differs. pandas compares it in bulk."""

    def __init__(self, table: Any, *, keep: bool) -> None:
        self._table = table.copy() if keep else table
        self._names = [list(axis.names) for axis in table.axes], table.ndim == 1 and table.name
        self._attrs = list(table.attrs)

    def __eq__(self, other: Any) -> bool:
        alike = (self._names, self._attrs) == (other._names, other._attrs)
        return bool(alike and self._table.equals(other._table))

    __hash__ = None  # type: ignore[assignment]


def _columns(table: Any) -> list[Any]:
    return [column for _, column in table.items()] if table.ndim == 2 else [table]


def _unused(name: str, taken: dict[str, Any]) -> str:
    while name in taken:
        name += "_"
    return name
