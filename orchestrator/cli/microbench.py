"""`pocketbench overhead` and `pocketbench op`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import common, completion, run
from orchestrator.cli.common import OutFlag, RowFormat, RowFormatFlag, VerboseFlag
from orchestrator.options import (
    HISTORY,
    AppOptions,
    ConditionOptions,
    RoundOptions,
    RunOptions,
    declared,
    flag,
)

if TYPE_CHECKING:
    from orchestrator.commands.microbench.catalog import Operator

GROUPED = [name for group in (AppOptions, RoundOptions, ConditionOptions) for name in declared(group)]
SHARED = (
    "device", "device_label", "threads", *(name for name in GROUPED if name not in ("runner", "sustained")),
    "launch_hold", "wait_for_lock", "wait_for_device", "run_dir",
    *(name for name, option in declared(RunOptions).items() if option.opt.group == HISTORY),
)  # fmt: skip
OP_FLAGS = ("name", "backend", "quant", "compute_units", *SHARED, "tolerance", "profile", "trace")
OP_OWN = ("list", "export_trace", "trace_url", "format", "out", "verbose", "help", "help_all")
PYTORCH = "PyTorch's own flags"
TWO_NAMES = ("warmup", "iter", "trace")
"""Every value of these is collected, so that giving one under both of its names is refused."""


def register(app: typer.Typer) -> None:
    app.command()(overhead)
    app.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)(op)


def _switch(name: str, help: str, group: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=group)


@common.with_options(
    SHARED, repeatable=TWO_NAMES, rounds=("Measure this many rounds, each in a fresh process.", "10")
)
def overhead(
    mode: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[,NAME...]",
            help="Time these ways to run the loop: eager, traced, export or executorch.",
            show_default="all",
            autocompletion=completion.one_of(("eager", "traced", "export", "executorch"), listed=True),
        ),
    ] = None,
    op: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="Name the operator, which can only be add_op.", rich_help_panel=PYTORCH
        ),
    ] = "add_op",
    eager_mode: Annotated[
        bool, _switch("--eager-mode", "This is the same as --mode eager.", PYTORCH)
    ] = False,
    benchmark_c2_net: Annotated[
        bool,
        _switch(
            "--benchmark-c2-net", "This is the same as --mode executorch, since Caffe2 is gone.", PYTORCH
        ),
    ] = False,
    use_throughput_benchmark: Annotated[
        bool, _switch("--use-throughput-benchmark", "Time PyTorch with its ThroughputBenchmark.", PYTORCH)
    ] = False,
    debug: Annotated[bool, _switch("--debug", "Print the graphs, to standard error.")] = False,
    save: Annotated[bool, _switch("--save", "Save the graphs here, as add_loop.pt, .pt2 and .pte.")] = False,
    format: RowFormatFlag = RowFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Measure what PyTorch and ExecuTorch cost for each operator, with a loop of one-element adds."""
    with common.command(format, verbose=verbose, out=out) as progress:
        from orchestrator.commands import outcome, overwriting
        from orchestrator.commands.microbench import overhead as library
        from orchestrator.report import microbench

        overwriting.check([values], out)
        request = library.Request(
            op=op,
            modes=mode or (),
            eager_mode=eager_mode,
            benchmark_c2_net=benchmark_c2_net,
            use_throughput_benchmark=use_throughput_benchmark,
            debug=debug,
            save=save,
        )
        builder = library.prepared(request, common.given(values))
        summary = outcome.measured(lambda: library.measure(request, builder, progress))
        run.finish(summary, format, out, progress, microbench.overhead)


@common.with_options(
    OP_FLAGS,
    repeatable=TWO_NAMES,
    backend=("Export for this backend: xnnpack, portable, coreml or vulkan.", "the operator's own"),
    rounds=("Measure this many rounds, each in a fresh process.", "10"),
)
def op(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="Give a built-in operator or FILE.py:FUNCTION, followed by its own flags.",
            autocompletion=completion.operators,
        ),
    ] = None,
    list_all: Annotated[bool, _switch("--list", "Show the built-in operators.")] = False,
    export_trace: Annotated[
        bool, _switch("--export-trace", "This is the same as --trace NAME_trace.json.")
    ] = False,
    format: RowFormatFlag = RowFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    help: Annotated[bool, _switch("--help", "Show this message, with NAME's own flags, and exit.")] = False,
    **values: Any,
) -> None:
    """Benchmark one operator. `op --list` names them, and `op NAME --help` shows its sizes."""
    if help and not words:
        typer.echo(context.get_help())
        return
    with common.command(format, verbose=verbose, out=out) as progress:
        from orchestrator.base.errors import UsageError
        from orchestrator.commands.microbench import catalog

        if list_all:
            _list([catalog.find(name) for name in catalog.names()], format, out)
            return
        name, flags = catalog.split(words or [])
        if name is None:
            known = ", ".join(catalog.names())
            raise UsageError("bad-option", f"No operator was named. Give {known} or FILE.py:FUNCTION first.")
        operator = catalog.find(name)
        if taken := [p.name for p in operator.parameters if p.name in (*OP_FLAGS, *OP_OWN)]:
            raise UsageError(
                "bad-function", f"{flag(taken[0])} is a flag of `op` itself. Rename the parameter in {name}."
            )
        if help:
            typer.echo(context.get_help())
            _show_flags(operator)
            return

        from orchestrator.commands import outcome, overwriting
        from orchestrator.commands.microbench import op as library
        from orchestrator.report import microbench

        arguments, given = operator.arguments(flags), common.given(values)
        if export_trace:
            given.setdefault("trace", f"{operator.name}_trace.json")
        overwriting.check([given], out, [name])
        builder = library.prepared(operator, given)
        summary = outcome.measured(lambda: library.measure(operator, arguments, builder, progress))
        run.finish(summary, format, out, progress, microbench.operator)


def _list(operators: Sequence[Operator], format: RowFormat, out: Path | None) -> None:
    from orchestrator.report import terminal

    if format is RowFormat.json:
        listed = [
            {"name": each.name, "summary": each.summary, "defaults": each.arguments([])} for each in operators
        ]
        common.print_json({"rows": [], "operators": listed}, [], out)
        return
    table = terminal.table("operator", "what it does")
    for each in operators:
        table.add_row(terminal.text(each.name, "bold"), terminal.text(each.summary))
    common.print_text(terminal.render(table, plain=out is not None), out)


def _show_flags(operator: Operator) -> None:
    """Last, where they stay on the screen."""
    from orchestrator.report import terminal

    table = terminal.table("flag", "default", "meaning")
    for each in operator.parameters:
        default = "required" if each.default is None else each.default
        table.add_row(*map(terminal.text, (f"{flag(each.name)} {each.metavar}", default, each.help)))
    heading = terminal.text(operator.name, "bold") + terminal.text(f"  {operator.summary}")
    common.print_text(terminal.render(heading) + terminal.render(table))
