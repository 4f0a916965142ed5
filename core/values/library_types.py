"""Library types that are stored as text to show plus the arguments that rebuild them.

The table is closed: stored data can pick a row of it, never name code. Types are known by name,
so that none of their modules is imported before a value needs it.
"""

from __future__ import annotations

import binascii
import importlib
import types
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

from graphdbg.core.values.tables import build_column, cells_of, dtype_of

SHOWN_BYTES = 60


class LibraryType(NamedTuple):
    """How the values of one type are taken apart and rebuilt. Their boxes are of kind "atom"."""

    module: str
    split: Callable[[Any], tuple[Any, ...]]
    """Returns the text to show, then the arguments."""
    build: Callable[..., Any] = lambda cls, text, *arguments: cls(*arguments or (text,))
    fingerprint: Callable[[Any], object] | None = None
    """For a type that can change in place: something cheap that changes when it does."""
    is_saveable: bool = True
    """Savers accept it. The rest is taken apart only for the debugger's sake."""


def _encode(data: bytes | bytearray) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def _split_bytes(data: bytes | bytearray) -> tuple[str, str]:
    more = f"… ({len(data):,} bytes)" if len(data) > SHOWN_BYTES else ""
    return repr(bytes(data[:SHOWN_BYTES])) + more, _encode(data)


def _build_bytes(cls: Any, text: str, data: str) -> Any:
    return cls(binascii.a2b_base64(data))


def _split_int(number: int) -> tuple[str, str]:
    # Python refuses to write very long integers in decimal.
    bits = number.bit_length()
    return str(number) if bits < 14_000 else f"<int of {bits:,} bits>", hex(number)


def _split_moment(moment: Any) -> tuple[Any, ...]:
    return moment.isoformat(), moment.replace(tzinfo=None).isoformat(), moment.tzinfo, moment.fold


def _build_moment(cls: Any, text: str, local: str, zone: Any, fold: int) -> Any:
    return cls.fromisoformat(local).replace(tzinfo=zone, fold=fold)


def _split_zone(zone: Any) -> tuple[str]:
    if zone.key is None:
        raise TypeError("a zone read from a file has no name to find it by")
    return (zone.key,)


def _split_array(array: Any) -> tuple[Any, ...]:
    if array.dtype.hasobject or array.dtype.names:
        raise TypeError("only arrays of plain numbers or text have bytes that describe them")
    shown = " ".join(repr(array).split())[:200]
    return shown, array.dtype.str, array.shape, _encode(array.tobytes())


def _build_array(cls: Any, text: str, dtype: str, shape: tuple[int, ...], data: str) -> Any:
    numpy = importlib.import_module("numpy")
    array = numpy.frombuffer(bytearray(binascii.a2b_base64(data)), dtype).reshape(shape)
    return array if cls is numpy.ndarray else array[()]


def _array_fingerprint(array: Any) -> object:
    flat = array.ravel().view("u1") if array.size and array.itemsize else b""
    return array.dtype, array.shape, zlib.crc32(flat)


def _split_index(index: Any) -> tuple[Any, ...]:
    shown = f"[{', '.join(map(str, index[:10]))}{', …' if len(index) > 10 else ''}]"
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    cells = [(cells_of(level, index.size), dtype_of(level)) for level in levels]
    return shown, cells, list(index.names), getattr(index, "freqstr", None)


def _build_index(cls: Any, text: str, cells: Any, names: Any, freq: str | None) -> Any:
    levels = [build_column(*level) for level in cells]
    if cls.__name__ == "MultiIndex":
        return cls.from_arrays(levels, names=names)
    options = {"freq": freq} if freq else {"dtype": levels[0].dtype}
    return cls(levels[0], name=names[0], **options)


def _split_range_index(index: Any) -> tuple[Any, ...]:
    steps = range(index.start, index.stop, index.step)
    return repr(steps), steps, index.name


def _build_timestamp(cls: Any, text: str, moment: Any, zone: Any) -> Any:
    return cls(moment) if zone is None else cls(moment, tz="UTC").tz_convert(zone)


def _pandas(split: Callable[[Any], tuple[Any, ...]], build: Any = None) -> LibraryType:
    known = LibraryType("pandas", split, is_saveable=False)
    return known._replace(build=build) if build else known


def _split_method(method: Any) -> tuple[Any, ...]:
    """A copy of an object must not be left with callbacks that go to the original."""
    return f"<method {method.__func__.__qualname__}>", method.__func__, method.__self__


def _split_partial(partial: Any) -> tuple[Any, ...]:
    if vars(partial):
        raise TypeError("it has attributes of its own")
    return "<partial>", partial.func, partial.args, partial.keywords


def _build_random(cls: Any, text: str, state: Any) -> Any:
    generator = cls()
    generator.setstate(state)
    return generator


def _as_text(module: str, names: str) -> dict[str, LibraryType]:
    return dict.fromkeys(names.split(), LibraryType(module, lambda value: (str(value),)))


_NUMPY_SCALARS = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 "
    "complex64 complex128 datetime64 timedelta64 str_"
)
_INDEXES = (
    "Index MultiIndex DatetimeIndex TimedeltaIndex PeriodIndex IntervalIndex CategoricalIndex"
)
_BY_NAME = {
    "int": LibraryType("builtins", _split_int, lambda cls, text, digits: int(digits, 16)),
    "bytes": LibraryType("builtins", _split_bytes, _build_bytes),
    "bytearray": LibraryType(
        "builtins", _split_bytes, _build_bytes, lambda data: (len(data), zlib.crc32(data))
    ),
    "complex": LibraryType("builtins", lambda z: (repr(z), z.real, z.imag)),
    "range": LibraryType("builtins", lambda r: (repr(r), r.start, r.stop, r.step)),
    "date": LibraryType(
        "datetime", lambda d: (d.isoformat(),), lambda cls, text: cls.fromisoformat(text)
    ),
    "datetime": LibraryType("datetime", _split_moment, _build_moment),
    "time": LibraryType("datetime", _split_moment, _build_moment),
    "timedelta": LibraryType("datetime", lambda t: (str(t), t.days, t.seconds, t.microseconds)),
    "timezone": LibraryType("datetime", lambda zone: (str(zone), *zone.__getinitargs__())),
    "ZoneInfo": LibraryType("zoneinfo", _split_zone),
    "TzInfo": LibraryType("pydantic_core", lambda z: (str(z), z.utcoffset(None).total_seconds())),
    "Fraction": LibraryType("fractions", lambda f: (str(f), f.numerator, f.denominator)),
    "method": LibraryType(
        "builtins", _split_method, lambda _, text, *both: types.MethodType(*both), is_saveable=False
    ),
    "partial": LibraryType(
        "functools",
        _split_partial,
        lambda cls, text, function, args, keywords: cls(function, *args, **keywords),
        is_saveable=False,
    ),
    "Random": LibraryType(
        "random",
        lambda generator: ("<Random>", generator.getstate()),
        _build_random,
        lambda generator: generator.getstate(),
        is_saveable=False,
    ),
    "ndarray": LibraryType("numpy", _split_array, _build_array, _array_fingerprint),
    **dict.fromkeys(_NUMPY_SCALARS.split(), LibraryType("numpy", _split_array, _build_array)),
    "Timestamp": _pandas(lambda t: (str(t), t.to_datetime64(), t.tzinfo), _build_timestamp),
    "Timedelta": _pandas(lambda t: (str(t), t.to_timedelta64())),
    "Period": _pandas(lambda p: (str(p), str(p), p.freqstr)),
    "Interval": _pandas(lambda i: (str(i), i.left, i.right, i.closed)),
    "NaTType": _pandas(lambda _: ("NaT",), lambda *_: importlib.import_module("pandas").NaT),
    "NAType": _pandas(lambda _: ("<NA>",), lambda *_: importlib.import_module("pandas").NA),
    "CategoricalDtype": _pandas(lambda d: ("category", d.categories, d.ordered)),
    "RangeIndex": _pandas(_split_range_index, lambda cls, _, *parts: cls.from_range(*parts)),
    **dict.fromkeys(_INDEXES.split(), _pandas(_split_index, _build_index)),
    **_as_text("decimal", "Decimal"),
    **_as_text("uuid", "UUID"),
    **_as_text("pathlib", "PosixPath WindowsPath PurePosixPath PureWindowsPath"),
    **_as_text("ipaddress", "IPv4Address IPv6Address IPv4Network IPv6Network"),
    **_as_text("pydantic", "AnyUrl AnyHttpUrl HttpUrl FileUrl"),
}
LIBRARY_TYPES = {f"{row.module}:{name}": row for name, row in _BY_NAME.items()}
"""By shape name."""

THIRD_PARTY = ("numpy:", "pandas:", "pydantic:", "pydantic_core:")
"""Types that a viewer shows as text, since their libraries may not be installed."""


BYTES = ("builtins:bytes", "builtins:bytearray")


def library_name(cls: type) -> str:
    """The key in `LIBRARY_TYPES` that the class would have, wherever its package defines it."""
    return f"{str(cls.__module__).partition('.')[0]}:{cls.__qualname__}"


def build_atom(name: str, parts: list[Any]) -> Any:
    row = LIBRARY_TYPES[name]
    return row.build(getattr(importlib.import_module(row.module), name.split(":")[1], None), *parts)
