"""Numbers and dates as people and spreadsheets write them.

`03/04/2026` and `1.234` can each be read two ways. A file settles that itself when another of its values
can be read only one way; otherwise the user does, with a flag.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from orchestrator.base.errors import UsageError
from orchestrator.options import flag
from orchestrator.options.reading import SpellingOptions
from orchestrator.results.rows import timestamp

DATE_ORDERS, DECIMAL_MARKS = ("day-first", "month-first"), ("point", "comma")

_MISSING = frozenset(
    {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "#div/0!", "#value!", "#num!"}
)
_GROUPING = re.compile("(?<=[0-9])[ \u00a0\u202f\u2009'\u2019](?=[0-9]{3}(?![0-9]))")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+)(?:[{point}][0-9]*)?|[{point}][0-9]+)"
        r"(?:[eE][-+]?[0-9]+)?"
    )
    for mark, point, group in (("point", ".", ","), ("comma", ",", "."))
}
_NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d.])")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPREADSHEET_DAYS = range(36_526, 73_051)  # The years 2000 to 2099, as are the Unix times below.
_UNIX_SECONDS = range(946_684_800, 4_102_444_800)
_LONGEST = 100

Place = int | str
"""A line's number, or words such as `record 3`."""


def missing(text: str) -> bool:
    return text.strip().lower() in _MISSING


def quoted(text: object) -> str:
    """A user's value, short enough for a message."""
    shown = repr(text)
    return shown if len(shown) <= 60 else shown[:57] + "..."


def unix_time(stamp: float) -> str | None:
    """Seconds, ms, us or ns since 1970. None for an unset clock, or one that counts from boot."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if _UNIX_SECONDS.start * per_second <= stamp < _UNIX_SECONDS.stop * per_second:
            return timestamp(datetime.fromtimestamp(stamp // per_second, UTC))
    return None


@dataclass
class _Convention:
    """One choice between two readings, which holds for a whole file."""

    option: str
    problem_id: str
    question: str
    choices: tuple[str, str]
    chosen: str | None
    evidence: str | None = None
    guesses: set[str] = field(default_factory=set)
    doubt: tuple[str, Place] | None = None

    def prove(self, choice: str, text: str) -> None:
        if self.chosen is None:
            self.chosen, self.evidence = choice, text
        elif self.chosen != choice:
            against = quoted(self.evidence) if self.evidence else f"{flag(self.option)} {self.chosen}"
            raise ValueError(f"{quoted(text)} is written the other way from {against}")

    def guess(self, usual: str, doubtful: bool, text: str, place: Place) -> str:
        if self.chosen:
            return self.chosen
        if (doubtful or self.guesses - {usual}) and not self.doubt:
            self.doubt = text, place
        self.guesses.add(usual)
        return usual


class CellParser:
    """Reads one file's values. One that makes no sense raises `ValueError`. Call `corrections` at the end."""

    def __init__(self, given: SpellingOptions) -> None:
        self._dates = _Convention(
            "date_order",
            "ambiguous-date",
            "the day or the month may come first",
            DATE_ORDERS,
            given.date_order,
        )
        self._decimal = _Convention(
            "decimal", "ambiguous-number", "its mark may separate thousands", DECIMAL_MARKS, given.decimal
        )
        self.delimiter = ","
        self._times: dict[str, str | None] = {}

    def corrections(self, locate: Callable[[Place], str]) -> dict[str, Any]:
        """The options to read the file again with, if a later value showed that a guess was wrong."""
        conventions = (self._dates, self._decimal)
        for convention in conventions:
            if convention.doubt and not convention.chosen:
                text, place = convention.doubt
                flags = " or ".join(f"{flag(convention.option)} {choice}" for choice in convention.choices)
                message = f"{locate(place)}: {quoted(text)} is ambiguous: {convention.question}."
                raise UsageError(convention.problem_id, f"{message} Say which with {flags}.")
        return {c.option: c.chosen for c in conventions if c.chosen and c.guesses - {c.chosen}}

    def number(self, text: str, place: Place = 0) -> float | None:
        """None for a cell that says there is no value."""
        if text.isascii() and text.replace(".", "", 1).isdigit() and self._tells_nothing_new(text):
            return float(text)
        if missing(text):
            return None
        plain = _GROUPING.sub("", text.strip().removeprefix("'")).replace("\u2212", "-")
        if plain.lower().lstrip("+-") in ("inf", "infinity"):
            return math.inf
        marks = [mark for mark, shape in _NUMBERS.items() if len(plain) < _LONGEST and shape.fullmatch(plain)]
        if not marks:
            raise ValueError(f"{quoted(text)} is not a number")
        mark = marks[0]
        if len(marks) == 1:
            self._decimal.prove(mark, text)
        elif "," in plain or "." in plain:
            written = "comma" if "," in plain else "point"
            # Spreadsheets separate with semicolons where the comma is the decimal mark.
            usual = "comma" if self.delimiter == ";" else "point"
            mark = self._decimal.guess(written, written != usual, text, place)
        return float(plain.replace(",", "") if mark == "point" else plain.replace(".", "").replace(",", "."))

    def _tells_nothing_new(self, plain: str) -> bool:
        """The quick way for most cells of a long table."""
        if self._decimal.chosen:
            return self._decimal.chosen == "point"
        groupable = plain[-4:-3] == "." and len(plain) <= len("123.456") and plain[0] not in "0."
        return "." not in plain or (groupable and "point" in self._decimal.guesses)

    def time(self, text: str, place: Place = 0) -> str | None:
        """ISO 8601 in UTC. A time without a zone is taken to be in UTC."""
        if text not in self._times:
            self._times[text] = None if missing(text) else self._time(text.strip().removeprefix("'"), place)
        return self._times[text]

    def _time(self, text: str, place: Place) -> str:
        unreadable = ValueError(f"{quoted(text)} is not a date and time such as 2026-03-04T21:30:00Z")
        if len(text) > _LONGEST:
            raise unreadable
        if re.fullmatch(r"(?![0-9]{8}$)[0-9]+([.,][0-9]+)?", text):
            count = float(text.replace(",", "."))
            if int(count) in _SPREADSHEET_DAYS:
                return timestamp(_SPREADSHEET_EPOCH + timedelta(seconds=round(count * 86_400)))
            if moment := unix_time(count):
                return moment
            raise unreadable
        spelled = _NUMERIC_DATE.sub(lambda date: self._iso_date(date, place), text, count=1)
        try:
            return timestamp(_moment(spelled))
        except (ValueError, ArithmeticError):
            raise unreadable from None

    def _iso_date(self, date: re.Match[str], place: Place) -> str:
        first, second, year = int(date[1]), int(date[3]), int(date[4])
        order = "day-first" if first > 12 else "month-first"
        if (first > 12) != (second > 12):
            self._dates.prove(order, date[0])
        elif first != second:
            # Only countries that put the day first write dates with points.
            order = self._dates.guess("day-first", date[2] != ".", date[0], place)
        day, month = (first, second) if order == "day-first" else (second, first)
        return f"{year + 2000 if year < 100 else year:04}-{month:02}-{day:02}"


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser

        # dateutil reads GMT+2 as POSIX does, with the sign reversed; people and JavaScript do not.
        text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)| \([A-Za-z ]+\)$", "", text)
        # It also fills in missing parts, and swaps a month above 12 with the day.
        moment, other = (
            parser.parse(text, default=default, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        written = re.search(r"\d{4}[-/.](\d\d?)[-/.]", text)
        if moment != other or (written and int(written[1]) != moment.month):
            raise ValueError(text) from None
        if not written and not re.search("[A-Za-z]{3}", text):
            raise ValueError(text) from None  # `03 04 2026`: dateutil would guess the order.
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise ValueError(name)  # CST and IST each name several zones.
    return timezone(timedelta(seconds=offset or 0))
