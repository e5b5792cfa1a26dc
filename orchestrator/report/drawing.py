"""An account in the format that was asked for."""

from __future__ import annotations

from orchestrator.report import markdown, terminal
from orchestrator.report.account import Account


def render(account: Account, format: str, plain: bool = False) -> str:
    """`format` is `table`, `markdown` or `html`. `plain` leaves a terminal's colours out, for a file."""
    if format == "html":
        from orchestrator.report import page

        return "".join(page.of_accounts([account]))
    blocks = [*account.conclusion, *account.details]
    if format == "markdown":
        return markdown.draw(blocks) + markdown.problems(account.problems)
    return terminal.render(blocks, plain)
