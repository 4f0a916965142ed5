"""The secrets that this process knows, and the masks that stand for them in a recording.

A mask such as `[secret ab3kx7q*****]` holds a salted digest and is as long as its secret. So sizes
and offsets stay right, and a process that knows the secret can put it back.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import operator
import os
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, takewhile
from typing import Any

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.values.known_secrets import KnownSecrets

SHORTEST = 16
"""Anything shorter, such as `PASSWORD=postgres`, turns up in innocent text too."""
MARK = "[secret "
SCRUBBERS: list[Scrubber] = []
"""Empty until something is recorded. A program that runs alone looks for no secrets."""

_DIGEST = 7
_MOST_KNOWN = 256
_KNOWN_IN_A_RUN = 16
_MOST_MASKS = 100_000
_RECOGNISABLE = 10
_LONGEST_HELD = 8192
_PROVIDERS = (
    "sk- sk_ rk_ gsk_ hf_ r8_ xai- pplx- tvly- nvapi- pcsk_ lsv2_ "
    "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xoxb- xoxp-"
)
_PREFIXES = _PROVIDERS.split()
_STARTS = (*_PREFIXES, "AIza", "AKIA", "eyJ", "Bearer ", "://")
_MASK = rf"{re.escape(MARK)}[a-z2-7]{{{_DIGEST}}}\**\]"
_SHAPED = (
    # A key has a long run of letters and digits, which `sk-learn-2-tutorial-notes` has not.
    rf"(?<![A-Za-z0-9])((?:{'|'.join(_PREFIXES)})"
    r"(?=[\w-]{0,60}[A-Za-z0-9]{12})(?=[\w-]{0,60}[A-Z0-9])[\w-]{16,})"
    r"|(?<![\w+/])(AIza[\w-]{35}|AKIA[A-Z0-9]{16})(?![\w+/-])"
    r"|(?<![\w+/])(eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})"
    r"|Bearer ((?=[\w.~+/-]{0,60}\d)[\w.~+/-]{16,})"
    r"|://[\w.%-]{0,64}:([^\s/@\"\\]{16,256})@"
    r"|PRIVATE KEY-----\s*([\w+/=\s]{16,8192}[\w+/=])\s*-----END"
    r"|uthorization[\"']?[:=] ?[\"']?Basic ([\w+/=]{16,})"
    # In a URL, a connection string or JSON. It has digits, which a variable in code seldom has.
    r"|(?:[Pp]assword|[Ss]ecret|api_key|access_token)[\"']?(?:=|: ?)[\"']?"
    r"((?=(?:[A-Za-z_~+/%-]{0,40}\d){3})[\w~+/%-]{16,})(?![\w.(])"
)
_BEGUN = rf"(?:(?<![A-Za-z0-9])(?:{'|'.join(_STARTS)})|://)[!-~]*+\Z"
_SECRET_NAME = (
    r"(?:^|_)(?:secret|passw(?:or)?d|passphrase|authorization|apikey"
    r"|(?:api|secret|private|access|subscription|signing|license)_key"
    r"|(?:access|admin|api|app|o?auth|bearer|bot|client|id|jwt|refresh|service|session|user"
    r"|github|hf|slack)_token)$|^_*token$"
)
_SECRET_VARIABLE = (
    r"(?:^|_)(?:\w*(?:APIKEY|SECRET|PASSWORD)|KEY|TOKEN|PASSWD|PASS|CREDENTIALS?|AUTH)(?:$|_)"
)
_LITERAL = r"""(?<![\w-])([\w-]++)["'\]]* *[=:] *(?:SecretStr\()?(["'])([^"'\\{}\n]{16,})\2"""
_NOT_ITS_VALUE = ("_FILE", "_PATH", "_DIR", "_SOCK", "_URL", "_URI", "_NAME", "_ENDPOINT", "_TYPE")

_known = KnownSecrets()
_environment: dict[Any, Any] = {}


class Scrubber:
    """The masker of one recording's text. Every text that is recorded passes through it."""

    def __init__(self, salt: str) -> None:
        self.salt = salt
        self.backlog = 0
        """How many runs wait for it to see their text. Their secrets must not be crowded out."""
        self._secrets = OrderedDict[str, str]()
        """By mask."""
        self._shaped = re.compile(_SHAPED, re.ASCII)
        # Searching for one character is many times quicker than searching for the shapes.
        self._may_be_shaped = [_after_prefix(end).search for end in "-_"]
        SCRUBBERS.append(self)

    def close(self) -> None:
        with contextlib.suppress(ValueError):
            SCRUBBERS.remove(self)

    def text(self, text: str) -> str:
        """The text with a mask in place of each secret."""
        if not self.is_suspect(text):
            return text
        pieces: list[str] = []
        at = 0
        for start, end in self.spans(text):
            pieces += text[at:start], self.mask(text[start:end])
            at = end
        return "".join(pieces) + text[at:]

    def json(self, encoded: str) -> str:
        """The same for encoded JSON, in which only the strings are touched."""
        if not self.is_suspect(encoded):
            return encoded
        return re.sub(
            r'"(?:[^"\\]++|\\.)*+"',
            lambda match: json.dumps(self.text(json.loads(match[0])), ensure_ascii=False),
            encoded,
        )

    def mask(self, secret: str) -> str:
        from hashlib import blake2b

        digest = blake2b((self.salt + secret).encode("utf-8", "surrogatepass"), digest_size=5)
        name = base64.b32encode(digest.digest())[:_DIGEST].decode().lower()
        mask = f"{MARK}{name}".ljust(len(secret) - 1, "*") + "]"
        self._secrets[mask] = secret
        if len(self._secrets) > _MOST_MASKS:
            self._secrets.popitem(last=False)
        return mask

    def unmask(self, mask: str) -> str:
        """The secret, or the mask itself if this process does not know it."""
        if mask not in self._secrets:
            _read_environment()
            for secret in _known:
                self.mask(secret)
        return self._secrets.get(mask, mask)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where the secrets are, in order and apart."""
        found = [match.span(match.lastindex or 0) for match in self._shaped.finditer(text)]
        exact = [span for secret in _known.suspects(text) for span in _occurrences(secret, text)]
        # A known secret goes by its own bounds, so that a later process can tell it again.
        found = exact + [(a, b) for a, b in found if not any(a == start for start, _ in exact)]
        spans: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans

    def is_suspect(self, text: str) -> bool:
        """False only if the text, or the JSON, holds no secret."""
        if len(text) < SHORTEST:
            return False
        _read_environment()
        if not _known.is_empty and _known.suspects(text):
            return True
        dash, underscore = self._may_be_shaped
        return bool(
            ("-" in text and dash(text))
            or ("_" in text and (underscore(text) or "api_key" in text or "access_token" in text))
            or ("A" in text and ("AIza" in text or "AKIA" in text))
            or ("B" in text and "Bearer " in text)
            or ("J" in text and ".eyJ" in text)
            or ("@" in text and "://" in text)
            or ("V" in text and "PRIVATE KEY" in text)
            or ("B" in text and "Basic " in text)
            or "assword" in text
            or "ecret" in text
        )


class ChunkScrubber:
    """A scrubber for text that arrives in pieces. It holds back an end that may begin a secret."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._held: list[str] = []

    def feed(self, pieces: Sequence[str]) -> list[str]:
        """The pieces that are safe by now, scrubbed, and as long as they came."""
        self._held += pieces
        text = "".join(self._held)
        cut = _open_end(text)
        if cut == len(text):
            return self.rest()
        # A token stays whole, but a page of output does not wait for its last word.
        ends = [0, *accumulate(map(len, self._held))]
        for start, end in reversed(self._scrubber.spans(text)):
            cut = start if start < _piece_start(ends, cut) < end or start < cut < end else cut
        cut = _piece_start(ends, cut)
        parts = [text[a:b] for a, b in pairwise(sorted({*ends, cut}))]
        count = sum(end <= cut for end in accumulate(map(len, parts)))
        self._held = parts[:count]
        safe, self._held = self.rest(), parts[count:]
        return safe

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def rest(self) -> list[str]:
        """All that is held back, for when no more is coming."""
        held, self._held = self._held, []
        text = self._scrubber.text("".join(held))
        return [text[a:b] for a, b in pairwise([0, *accumulate(map(len, held))])]


def learn(secret: object, *, lasting: bool = False) -> None:
    """Have a text masked from now on. Unless it is `lasting`, newer ones may crowd it out."""
    text = secret.decode("latin-1") if type(secret) is bytes else secret
    if type(text) is not str or len(text := text.strip()) < SHORTEST or MARK in text:
        return
    room = _MOST_KNOWN + _KNOWN_IN_A_RUN * sum([each.backlog for each in SCRUBBERS])
    _known.add(text, None if lasting else room)


def learn_named(name: object, value: object, *, lasting: bool = False) -> None:
    """Learn a value that is secret by its type, or by the attribute or key that holds it."""
    if type(value) is not str:
        if is_secret_type(type(value)):
            learn(secret_inside(value), lasting=lasting)
    elif type(name) is str and len(value) >= SHORTEST and is_secret_name(name):
        token = re.sub(r"^(?:Bearer|Basic|Token) ", "", value)
        # Prose under a name such as `secret` is data.
        if " " not in token or "pass" in name.lower() or token.startswith("-----"):
            learn(token, lasting=lasting)


def learn_from(holder: object, depth: int = 2, *, lasting: bool = False) -> None:
    """Learn the secrets among a dict's items or an object's attributes, such as a client's."""
    members = holder if type(holder) is dict else stored_attributes(holder)
    if type(members) is dict and len(members) <= (_MOST_KNOWN if depth < 2 else _MOST_MASKS):
        for name, value in list(members.items()):
            learn_named(name, value, lasting=lasting)
            if depth and type(value) is not type(os):
                learn_from(value, depth - 1, lasting=lasting)


def learn_literals(data: object) -> None:
    """Learn what any source code among some nested tuples gives to a secret's name."""
    if isinstance(data, tuple):
        for part in data:
            learn_literals(part)
    elif type(data) is str and len(data) > SHORTEST:
        for name, _, value in re.findall(_LITERAL, data):
            learn_named(name.lower() if name.isupper() else name, value, lasting=True)


def recognise(text: str, masks: Iterable[str]) -> None:
    """Learn any part of a text, which a user typed, that one of the masks stands for."""
    for mask in masks:
        for scrubber in SCRUBBERS if len(text) <= _LONGEST_HELD else ():
            for at in range(len(text) - len(mask) + 1):
                if scrubber.mask(part := text[at : at + len(mask)]) == mask:
                    learn(part, lasting=True)


def reveal(text: str) -> str:
    """The text with each secret that this process knows in place of its mask."""
    for scrubber in SCRUBBERS if MARK in text else ():
        text = re.sub(_MASK, lambda match, known=scrubber: known.unmask(match[0]), text)  # type: ignore[misc]
    return text


def masks_in(text: str) -> list[str]:
    return re.findall(_MASK, text) if MARK in text else []


def is_header(name: object) -> bool:
    """HTTP libraries keep headers as pairs. Any other pair that starts with "password" is data."""
    return type(name) is str and ("-" in name or name.lower() == "authorization")


def is_secret_type(cls: type) -> bool:
    return hasattr(cls, "get_secret_value")


def secret_inside(value: object) -> object:
    """What a `SecretStr` or `SecretBytes` holds."""
    with contextlib.suppress(Exception):
        return value.get_secret_value()  # type: ignore[attr-defined]
    return None


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name[-100:]).lower()
    return bool(re.search(_SECRET_NAME, words))


def _read_environment() -> None:
    # A program may set a key at any time. `os.environ` would decode every entry to compare it.
    now = getattr(os.environ, "_data", os.environ)
    if now != _environment:
        _environment.clear()
        _environment.update(now)
        learn_variables(os.environ.copy())


def learn_variables(variables: dict[str, str]) -> None:
    """Learn the values of the environment variables that are named as secrets."""
    for name, value in variables.items():
        is_named = re.search(_SECRET_VARIABLE, name.upper())
        if is_named and not name.upper().endswith(_NOT_ITS_VALUE) and not os.path.exists(value):
            learn(value, lasting=True)


def _after_prefix(end: str) -> re.Pattern[str]:
    prefixes = [prefix for prefix in _PREFIXES if prefix.endswith(end)]
    letters = "".join(prefix[-2] for prefix in prefixes)
    any_prefix = "|".join(f"(?<={prefix})" for prefix in prefixes)
    return re.compile(rf"{end}(?<=[{letters}].)(?:{any_prefix})(?=[\w-]{{16}})", re.ASCII)


def _occurrences(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Where it is, whole or cut short with an ellipsis, as in a finding."""
    at = text.find(secret[:_RECOGNISABLE])
    while at >= 0:
        size = sum(takewhile(bool, map(operator.eq, secret, text[at : at + len(secret)])))
        if size == len(secret) or (size >= SHORTEST and text.startswith("…", at + size)):
            yield at, at + size
        at = text.find(secret[:_RECOGNISABLE], at + 1)


def _open_end(text: str) -> int:
    """Where an end of the text starts that more text could make a secret of."""
    _read_environment()
    offset = max(0, len(text) - _LONGEST_HELD)
    tail = text[offset:]
    begun = re.compile(_BEGUN).search(
        tail, max(0, tail.rfind(" ") - len("Bearer"), tail.rfind("\n"))
    )
    cut = begun.start() if begun else len(tail)
    for start in (*_STARTS, *_known):
        at = tail.find(start[0], max(0, len(tail) - len(start) + 1), cut)
        while at >= 0:
            in_word = start in _PREFIXES and tail[at - 1 : at].isalnum() and tail[at - 1].isascii()
            if start.startswith(tail[at:]) and not in_word:
                cut = at
            at = tail.find(start[0], at + 1, cut)
    return offset + cut


def _piece_start(ends: list[int], at: int) -> int:
    start = max(end for end in ends if end <= at)
    return start if at - start < SHORTEST else at
