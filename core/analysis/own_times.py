"""The places where a request states the time at which it was made, as many prompts do.

Masking every time would equate "book 1 March" with "book 8 March". So times are only set aside,
and two that differ are forgiven if each is the time of its own request.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? "
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?: ?([AaPp])[Mm])?")
_TIMES = re.compile(
    rf"(?=[\dADFJMNOSTW])(?<![\d.:])(?:{_CLOCK.pattern}|1\d{{9}}(?:\.\d+)?|\d{{4}}[-/]\d\d[-/]\d\d"
    rf"|\d\d?[/.]\d\d?[/.]\d{{4}}"
    rf"|(?:{_DAY})?(?:{_MONTH}  ?\d\d?(?:,? \d{{4}})?|\d\d? {_MONTH}(?:,? \d{{4}})?))(?!\d)"
)
_SLACK_SECONDS = 2
_MARK = "\0"


class Span(NamedTuple):
    """When a request was being put together."""

    run_began: float
    task_began: float
    made: float
    zone: int
    """Minutes east of UTC."""

    @property
    def date(self) -> object:
        return _wall(self.made, self.zone).date()


def split_times(text: str) -> tuple[str, tuple[str, ...]]:
    """The text without its dates and times, and those."""
    times: list[str] = []
    return _TIMES.sub(lambda match: times.append(match[0]) or _MARK, text), tuple(times)  # type: ignore[func-returns-value]


def is_own(time: str, span: Span) -> bool:
    """Whether it is the time of the request, in the program's zone or in UTC."""
    if re.fullmatch(r"\d{10}(\.\d+)?", time):
        return span.run_began - _SLACK_SECONDS <= float(time) <= span.made + _SLACK_SECONDS
    clock = _CLOCK.fullmatch(time)
    return any(
        _is_clock_of(clock, span, zone) if clock else _is_date_of(time, _wall(span.made, zone))
        for zone in {span.zone, 0}
    )


def _wall(when: float, zone: int) -> datetime:
    return datetime.fromtimestamp(when, UTC) + timedelta(minutes=zone)


def _is_clock_of(clock: re.Match[str], span: Span, zone: int) -> bool:
    hours, minutes, seconds, half = clock.groups()
    hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
    stated = hour * 3600 + int(minutes) * 60 + int(seconds or 0)
    age = (span.made + _SLACK_SECONDS + zone * 60 - stated) % 86_400
    # One with no seconds could well be an appointment, so it must be that of this very task.
    earliest = span.run_began if seconds else span.task_began - 60
    return age <= span.made - earliest + 2 * _SLACK_SECONDS


def _is_date_of(text: str, day: datetime) -> bool:
    numbers = [int(each) for each in re.findall(r"\d+", text)]
    if words := re.findall(r"[A-Z][a-z]{2}", text):
        month = "JanFebMarAprMayJunJulAugSepOctNovDec".find(words[-1]) // 3 + 1
        return month == day.month and numbers in ([day.day], [day.day, day.year])
    year, month, date = day.year, day.month, day.day
    return numbers in ([year, month, date], [month, date, year], [date, month, year])
