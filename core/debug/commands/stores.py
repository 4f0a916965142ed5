"""The command that shows and edits the store."""

from __future__ import annotations

import re

from graphdbg.core.analysis.result import Result
from graphdbg.core.analysis.store_contents import parse_labels
from graphdbg.core.debug.commands.table import command
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused

_EDIT = re.compile(r"""(set|remove)\s+((?:"[^"]*"|'[^']*'|[^=])+)(?:=(.*))?""", re.S)
_USAGE = "Write `store set NAMESPACE/KEY = EXPR`, or `store remove NAMESPACE/KEY`."


def edits_store(text: str) -> bool:
    return _EDIT.fullmatch(text.strip()) is not None


@command(
    "Look",
    "store [NAMESPACE]",
    "The store at the cursor; `store set NS/KEY = EXPR` and `store remove NS/KEY` edit it",
    takes="text",
)
def store(session: Session, text: str) -> Result:
    if (edit := _EDIT.fullmatch(text.strip())) is None:
        if "=" in text:
            raise Refused(_USAGE)
        return session.store(parse_labels(text))
    labels, source = parse_labels(edit[2]), edit[3]
    if len(labels) < 2 or (edit[1] == "set") != bool(source and source.strip()):
        raise Refused(_USAGE)
    return session.edit_store(labels[:-1], labels[-1], source if edit[1] == "set" else None)
