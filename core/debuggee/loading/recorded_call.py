"""The call for a fork of a run that `graphdbg record` recorded, which kept none of its settings."""

from __future__ import annotations

import json

from graphdbg.core import wording
from graphdbg.core.debuggee.seed import revive
from graphdbg.core.errors import Refused
from graphdbg.core.events import RunOrigin
from graphdbg.core.protocol import Launch
from graphdbg.core.schemas import by_name
from graphdbg.core.tap import Call
from graphdbg.core.values.assemble import find_named


def call_as_recorded(call: Call, origin: RunOrigin, launch: Launch) -> Call:
    """Refuses, rather than let a default stand in for what the run was given."""
    if origin.is_encrypted:
        raise Refused(
            "The program encrypts this thread, so its values were not recorded, and the run cannot"
            " be forked. To debug the stored thread, open the program with --thread."
        )
    given = (launch.config or {}).get("configurable", {})
    lacks, ways = [], []
    if missing := [key for key in origin.config_keys if key not in given]:
        example = json.dumps({"configurable": dict.fromkeys(missing, "…")}, ensure_ascii=False)
        lacks.append(f"{wording.listing(missing)} in its config")
        ways.append(f"`supply config {example}` (or --config)")
    if origin.had_context and launch.context is None:
        lacks.append("a context")
        example = json.dumps(dict.fromkeys(origin.context_keys, "…"), ensure_ascii=False)
        ways.append(f"`supply context {example if origin.context_keys else '{…}'}` (or --context)")
    if lacks:
        raise Refused(
            f"This run was given {' and '.join(lacks)}, which a recording does not keep."
            f" To fork it, use {' and '.join(ways)}."
        )
    options = dict(revive(origin.options, "the call's options") or {})
    config = dict(call.config or {})
    if limit := options.pop("recursion_limit", None):
        config["recursion_limit"] = (launch.config or {}).get("recursion_limit", limit)
    return call._replace(config=config, is_async=origin.is_async, options=options)


def with_its_context_class(call: Call, origin: RunOrigin) -> Call:
    """The user gives JSON. A tool must get what it got, or it would be taken to have changed."""
    if not (origin.context_class and type(call.context) is dict):
        return call
    try:
        kind = by_name(find_named(origin.context_class))
    except LookupError:
        return call
    try:
        return call._replace(context=kind(**call.context))
    except Exception as error:
        raise Refused(f"That context makes no {kind.__name__}: {error}") from None
