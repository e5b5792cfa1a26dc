"""Writes the pages of docs/reference from the code. `make docs` runs it."""

import re
import tomllib
from collections import Counter
from pathlib import Path

import typer

from orchestrator import cli
from orchestrator.base import metrics
from orchestrator.cli import guide, help
from orchestrator.options import Options, RunOptions, declared, flag, suite, validation
from orchestrator.results import advice

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs/reference"
CATALOGUE = "orchestrator/base/problems.toml"
CODE = re.compile(
    r"`[^`]*`|(?<![\w-])--?[a-z][a-z0-9-]*(?:\.\.\.)?|(?<!\w)'[^' ]+'|\{\w+\}|(?<= )\*(?= )|\b\w+://|URL#\S+HEX"
)
"""What a help text writes bare, and Markdown should show as code."""


def commands(command=None, path=""):
    """Each command and group of commands, in the order of --help."""
    command = command or typer.main.get_command(cli.build())
    yield path, command
    children = getattr(command, "commands", {})
    for name in children if path else (name for names in guide.TASKS.values() for name in names):
        yield from commands(children[name], f"{path} {name}".strip())


def catalogue():
    return tomllib.loads((ROOT / CATALOGUE).read_text("utf-8"))


def prose(text):
    return CODE.sub(lambda found: f"`{found[0].strip('`')}`", text)


def codes(names):
    return ", ".join(f"`{name}`" for name in names)


def table(headings, rows):
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows))
    return "\n".join((next(lines), "|---" * len(headings) + "|", *lines))


def page(title, source, *blocks):
    note = f"<!-- `make docs` writes this page from {source}. Make your changes there. -->"
    return "\n\n".join((f"# {title}", note, *blocks)) + "\n"


def flag_table(entries):
    rows = [(f"`{each.term}`", prose(each.text), prose(each.default)) for each in entries]
    return table(("Flag", "What it does", "Default"), rows)


def flags_page():
    every = dict(commands())
    taken = {
        path: [entry for entry in help.flags(command.params) if entry.group != help.HELP]
        for path, command in every.items()
    }
    uses = Counter(entry for entries in taken.values() for entry in entries)
    # A flag's shared form is the first that two commands have. Any other form is listed with its command.
    forms = {}
    for entry in uses:
        if uses[entry] > 1 and entry.group != help.MAIN and entry.names[0] != "--format":
            forms.setdefault((entry.group, entry.names[0]), entry)
    for entry in taken["run"]:  # So that each key of a suite is in its group.
        if entry.group not in (help.MAIN, help.OUTPUT):
            forms[entry.group, entry.names[0]] = entry
    shared = {}
    for entry in forms.values():
        shared.setdefault(entry.group, []).append(entry)
    shared = {title: shared[title] for title in (*help.ORDER, *shared) if title in shared}

    blocks = [
        "This page lists each command's own flags, then the groups of flags that several commands share, and "
        "then the keys of a suite. A flag takes hyphens or underscores. If you give a flag that takes one "
        "value twice, the last counts, with the warning `flag-repeated`.",
        flag_table(taken.pop("")),
        "## Commands",
    ]
    for path, entries in taken.items():
        if not hasattr(every[path], "commands"):
            blocks += command_section(path, every[path], entries, shared)
    blocks.append("## Shared flags")
    for title, entries in shared.items():
        blocks += [f"### {prose(title)}", flag_table(entries)]
    return page(
        "Flags", "the help texts in orchestrator/cli and orchestrator/options", *blocks, *suite_keys()
    )


def command_section(path, command, entries, shared):
    yield f"### `{path}`"
    yield f"Usage: `{help.usage(path, command)}`"
    yield from map(prose, help.paragraphs(command.help))
    if own := [*help.arguments(command), *(e for e in entries if e not in shared.get(e.group, ()))]:
        yield flag_table(own)
    whole, groups = [], []
    for title, members in shared.items():
        has = [entry.names[0] for entry in members if entry in entries]
        lacks = [m.names[0] for m in members if not any(m.names[0] in entry.names for entry in entries)]
        if has:
            anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            some = f"Only {codes(has)}" if len(has) <= len(lacks) else f"All but {codes(lacks)}"
            link = f"[{title}](#{anchor})"
            if lacks:
                groups.append((link, some))
            else:
                whole.append(link)
    if whole:
        yield f"It also takes the flags of these groups: {', '.join(whole)}."
    if groups:
        yield table(("Group that it takes in part", "Flags"), groups)
    yield from map(prose, help.paragraphs(command.epilog))


def suite_keys():
    every = declared(Options) | declared(RunOptions)
    lists = [name for name, option in every.items() if option.opt.axis]
    yield "## Suite keys"
    yield (
        "Each flag of `run` is also a key of a suite, without its dashes: `--max-new-tokens 32` is "
        "`max_new_tokens = 32`, and `--chat` is `chat = true`. A flag on the command line beats the file, "
        "and a path in the file is relative to the file. These keys differ:"
    )
    rows = [
        (codes(map(flag, suite.COMMAND_LINE_ONLY)), "These have no key. Pass them on the command line."),
        (codes(declared(RunOptions)), "These apply to the whole run, so they belong under `[defaults]`."),
        (codes(lists), "These may hold a list, and each value makes its own case."),
    ]
    for name, replaced in suite.REPLACES.items():
        others = codes(other for other in replaced if other != name)
        rows.append((f"`{name}`", f"This replaces any {others.replace(', ', ' or ')} in `[defaults]`."))
    rows += [(f"`{name}`", f"This needs `{other}`.") for name, other in validation.NEEDS.items()]
    yield table(("Keys", "Rule"), rows)


def metrics_page():
    rows = [
        (f"`{name}`", metric.better.capitalize(), metric.compared_by.capitalize(), prose(metric.meaning))
        for name, metric in metrics.ALL.items()
    ]
    return page(
        "Metrics",
        "orchestrator/base/metrics.py",
        "A metric means the same on every platform. Where another runtime's program measures it differently, "
        "`compare` says how. A metric's name ends in its unit. Times are "
        "in milliseconds, `mb` is 2^20 bytes, `gb` is 10^9 bytes, `mj` is millijoules and `w` is watts.",
        f"A case's **headline** metric is the first of these that it has: {codes(metrics.HEADLINES)}. "
        "It decides how long the run takes, ranks a sweep and decides `--fail-on-regression`, "
        "which also judges "
        f"{codes((*metrics.QUALITY_HEADLINES, *metrics.ENERGY_HEADLINES))} where they were measured.",
        table(("Metric", "Better", "Compared by", "Meaning"), rows),
    )


def problems_page():
    blocks = [
        "Each problem has a stable id, as in `warning [low-battery]`, and its message gives the cause and "
        "the next step. If you are stuck, start with `pocketbench doctor`. `--verbose` adds the logs of "
        "ExecuTorch and other tools.",
        "When you measure with `--strict`, the warnings that are marked **strict** become failures.",
    ]
    for topic, problems in catalogue().items():
        rows = [
            (f"`{name}`" + " **strict**" * (name in advice.STRICT), each["means"], each["next"])
            for name, each in problems.items()
        ]
        blocks += [f"## {topic}", table(("Id", "What it means", "What to do"), rows)]
    return page("Problems", CATALOGUE, *blocks)


PAGES = {"flags.md": flags_page, "metrics.md": metrics_page, "problems.md": problems_page}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, write in PAGES.items():
        (FOLDER / name).write_text(write(), "utf-8", newline="\n")
