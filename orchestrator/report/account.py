"""What a command has to say, as headings, sentences and tables. The terminal, Markdown and HTML all draw it.

A report builds an `Account` and never draws anything itself, so no format can leave a part out.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from orchestrator.base.problems import Problem

Tone = Literal["plain", "strong", "quiet", "good", "bad", "doubt", "aside"]
"""It only stresses what the words say, since not every reader sees colour."""
Layout = Literal["free", "tight", "narrow-headers"]
"""What gives way in a narrow terminal: any cell, first the gaps, or the headers."""
Labels = Mapping[str, str]
"""By these, the page's filters show or hide a part. A label that is left out matches any choice."""


@dataclass(frozen=True)
class Sentence:
    kind: ClassVar[str] = "sentence"
    text: str
    tone: Tone = "plain"
    lead: str = ""
    """Bold words before the text."""


@dataclass(frozen=True)
class Command:
    """It is never wrapped, so that it can be copied."""

    kind: ClassVar[str] = "command"
    text: str


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone = "plain"
    bar: float | None = None
    """A share from 0 to 1, which the page draws as a bar in place of the text."""


@dataclass(frozen=True)
class Span:
    """A line's figure and its interval, which the page also draws on the table's axis."""

    value: float
    low: float | None = None
    high: float | None = None
    hollow: bool = False
    """It is not to be taken at face value."""


@dataclass(frozen=True)
class Line:
    content: Sequence[str | Cell]
    tone: Tone = "plain"
    span: Span | None = None
    labels: Labels = field(default_factory=dict)
    is_title: bool = False
    """Its one cell names the lines that follow."""

    @property
    def cells(self) -> list[Cell]:
        return [cell if isinstance(cell, Cell) else Cell(cell, self.tone) for cell in self.content]


@dataclass(frozen=True)
class Axis:
    after: int
    """The column after which the page draws it."""
    origin: float = 0.0
    """0 for amounts, and 1 for ratios."""
    as_change: bool = False
    """Whether a ratio is labelled as a percentage."""


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    headers: Sequence[str]
    lines: Sequence[Line]
    numbers: Sequence[str] = ()
    """The headers of the columns that are aligned right."""
    whole: Sequence[str] = ()
    """The headers of the columns that a terminal never folds."""
    layout: Layout = "free"
    widths: Sequence[int] = ()
    """The least width of each column in a terminal, so that several tables line up."""
    axis: Axis | None = None


@dataclass(frozen=True)
class Section:
    kind: ClassVar[str] = "section"
    heading: str
    """It may be empty, for blocks that only belong together."""
    blocks: Sequence[Block]
    marks: Sequence[Cell] = ()
    """Words beside the heading, such as `throttled`."""
    labels: Labels = field(default_factory=dict)
    indented: bool = True
    """Whether a terminal has room to indent the blocks under the heading."""


@dataclass(frozen=True)
class Chart:
    """Only the page draws it, so its figures must also stand in a table or a sentence."""

    kind: ClassVar[str] = "chart"
    style: Literal["rounds", "sustained", "tradeoff"]
    title: str
    data: Mapping[str, Any]
    choices: Sequence[str] = ()
    """The metrics among which the reader may choose."""


@dataclass(frozen=True)
class PageOnly:
    """What the page adds to the account. It is worked out only for a page."""

    kind: ClassVar[str] = "page-only"
    blocks: Callable[[], Sequence[Block]]


Block = Sentence | Command | Table | Section | Chart | PageOnly


@dataclass(frozen=True)
class Account:
    title: str
    """Of the page."""
    conclusion: Sequence[Block]
    details: Sequence[Block]
    problems: Sequence[Problem]
    """In a terminal the command prints these itself, to standard error."""
    origin: str = ""
    """Under the page's title: when it was measured, and on what code."""


def sentences(texts: Sequence[str], tone: Tone = "plain") -> list[Block]:
    return [Sentence(text, tone) for text in texts]


def together(*blocks: Block) -> list[Block]:
    """One section with no heading, or nothing if there are no blocks."""
    return [Section("", blocks)] if blocks else []


def in_words(blocks: Sequence[Block]) -> list[Sentence | Command | Table | Section]:
    """The blocks that a format without pictures draws."""
    return [block for block in blocks if not isinstance(block, Chart | PageOnly)]
