"""How to reach the database of a PostgreSQL saver or store, once its connection is closed."""

from __future__ import annotations

from typing import Any

from psycopg import conninfo, pq

from graphdbg.core.stores.names import facts_of


def remember_address(owner: Any) -> None:
    """Call this while its connection or pool is open."""
    source = owner.conn
    if info := getattr(source, "info", None):
        address = conninfo.make_conninfo(info.dsn, password=info.password or None)
    elif isinstance(getattr(source, "conninfo", None), str):
        known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
        given = source.kwargs if isinstance(source.kwargs, dict) else {}
        address = conninfo.make_conninfo(source.conninfo, **{k: given[k] for k in known & {*given}})
    else:
        return
    facts_of(owner)["address"] = address


def address_of(owner: Any) -> str:
    """What was remembered, with the search path that it had last."""
    facts = facts_of(owner)
    if not (path := facts.get("path")):
        return str(facts["address"])
    options = conninfo.conninfo_to_dict(facts["address"]).get("options", "")
    escaped = path.replace("\\", "\\\\").replace(" ", "\\ ")
    return conninfo.make_conninfo(facts["address"], options=f"{options} -csearch_path={escaped}")
