"""What a table's own columns say of whether a row's run worked."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from orchestrator.formats.cells import quoted
from orchestrator.formats.collector import RowCollector
from orchestrator.formats.logs import COLOURS

_STATUS = re.compile(r"((test|run|job|load|build|benchmark)_?)?(status|outcome)(_?code)?")
_VAGUE = re.compile(r"((test|run|job)_?)?(result|state)")
_SUCCESS = re.compile(r"success(ful)?|succeeded|pass(ed)?|ok")
_FAULT = re.compile(
    r"(errors?|err|exception|failures?)(_?(message|msg|text|reason|code|count))?|failed|crash(ed|es)?"
    r"|timed_?out|oom|exit(_?(code|status))?|ret(urn)?_?code|rc|errno"
)
"""Columns that are empty, or zero, when all is well."""

_NOTHING = re.compile(r"|[-\u2013\u2014]|n/?a|nan|null")
_NONE_FAILED = re.compile(
    r"\b(0|no|zero|without) (error|fail|crash|timeout|skip)[a-z]*"
    r"|\b(error|fail|crash|timeout|skip)[a-z]* ?[:=] ?(0|none)(?![\w.])"
)
_FAILED = re.compile(
    r"fail|error|exception|crash|abort|time(d[ _-]?)?out|killed|cancel|skip|segfault|out of memory"
    r"|(?<![a-z])(oom|not|sig(segv|abrt|kill|ill|bus|term)|unsuccessful|incomplete|invalid)(?![a-z])"
    r"|^(false|no)$|[\u274c\u2717\u2718]"
)
_WORKED = re.compile(
    r"\b(ok(ay)?|pass(ed)?|success(ful)?|succeeded|done|completed?|finished|good|valid|measured|green"
    r"|baseline|improve(d|ment)|regress(ed|ion)|slow(er)?|fast(er)?)\b|^(true|yes|y)$|[\u2705\u2713\u2714]"
)
"""A verdict on the figure, such as `slower`, also shows that there is one."""


def is_status(column: str) -> bool:
    return any(kind.fullmatch(column) for kind in (_STATUS, _VAGUE, _SUCCESS, _FAULT))


@lru_cache(maxsize=4096)
def _worked(column: str, said: str) -> bool | None:
    """None if the cell does not tell."""
    said = re.sub(r"^(-?[0-9]+)\.0$", r"\1", said)  # As pandas writes a column that has gaps.
    rest, counted = _NONE_FAILED.subn("", said)
    if _FAULT.fullmatch(column):
        if said in ("0", "no", "none", "false", "ok", "success") or (counted and not rest.strip()):
            return True
        # A number under `error` may be a margin, or a distance from the right answer.
        return None if column in ("error", "err") and re.fullmatch(r"[-+±0-9.,e% ]+", said) else False
    if said in ("0", "1") and _SUCCESS.fullmatch(column):
        return said == "1"
    if _FAILED.search(rest):
        return False
    good_code = said in ("0", "200") and _STATUS.fullmatch(column)
    return True if counted or good_code or _WORKED.search(rest) else None


class Statuses:
    """One table's. In a column that names successes, whatever is no success is a failure."""

    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector
        self._name_successes: set[str] = set()
        self._doubted: set[str] = set()

    def of_row(self, columns: list[tuple[int, str]], cells: list[str], line: int) -> str | None:
        """Why the row does not count, if any of these columns says that it does not."""
        failures = [self._failure(name, cells[index], line) for index, name in columns]
        return next(filter(None, failures), None)

    def _failure(self, column: str, cell: str, line: int) -> str | None:
        said = COLOURS.sub("", unicodedata.normalize("NFKC", cell)).strip().lower()
        if _NOTHING.fullmatch(said):
            return None
        worked = _worked(column, said)
        if worked:
            if not _FAULT.fullmatch(column):
                self._name_successes.add(column)
            return None
        what = f"the {column} is {quoted(cell.strip())}"
        if worked is False:
            return what
        if column in self._name_successes:
            return f"{what}, which is no known success"
        if column not in self._doubted:
            self._doubted.add(column)
            self._collector.note(
                "status-unknown",
                line,
                f"{what}, which does not tell whether the run worked, so such rows are kept. Write `ok` or "
                "`failed`, or rename the column.",
            )
        return None

    def kept_too_many(self) -> bool:
        """Whether a success came only after a row that it shows to have failed."""
        return bool(self._doubted & self._name_successes)

    def restart(self) -> None:
        self._doubted.clear()
