from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.problems import Problem
from orchestrator.report import markdown, terminal, wording
from orchestrator.results.rows import Results, Row


def row(model="mv2", metric="first_inference_latency(ms)", value=12345.678):
    return Row(
        series=f"s|{metric}",
        model=model,
        metric=metric,
        value=value,
        low=value * 0.9,
        high=value * 1.1,
        rounds=30,
    )


def test_table_fits_80_columns_with_a_line_for_each_metric(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = terminal.render(terminal.rows([row(), row(metric="tokens/s", value=0.0123456)])).splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[-2].split() == [
        "first_inference_latency(ms)",
        "12346",
        "11111",
        "to",
        "13580",
        "±10.0%",
        "30",
    ]
    assert lines[-1].split()[:2] == ["tokens/s", "0.01235"]


def test_users_text_is_neither_markup_nor_an_escape_sequence():
    name = "[bold]x[/] \x1b[2J\n:smile:"
    shown = (
        terminal.render(terminal.rows([row(name)]))
        + terminal.problems([Problem("p", "error", "m", name)]).plain
    )
    assert shown.count(r"[bold]x[/] \x1b[2J\n:smile:") == 2


@given(st.text())
def test_markdown_keeps_any_name_inside_its_cell(name):
    lines = markdown.results(Results([row(name + "|<b>")])).splitlines()
    assert len(lines) == 3
    assert lines[2].replace("\\\\", "").replace("\\|", "").count("|") == lines[0].count("|")
    assert "<b>" not in lines[2]


@given(st.floats(1e-9, 1e13))
def test_printed_number_is_close_to_the_value(value):
    assert abs(float(wording.number(value)) / value - 1) < 0.006


def test_ratio_to_a_baseline_joins_its_cases_table():
    ratio = replace(row(metric="speed_vs_baseline(ratio)"), series="s|baseline=old|speed_vs_baseline(ratio)")
    assert wording.by_case([row(), ratio]) == [[row(), ratio]]


def test_a_warning_says_which_case_of_a_sweep_it_is_about():
    found = [Problem("noisy", "warning", "Noisy.", "m", "A", case="m|xnnpack|int8|A|app|cold=true|threads=2")]
    for shown in (terminal.problems(found).plain, markdown.problems(found)):
        assert "m (xnnpack, int8, cold=true, threads=2) on A" in shown


def test_a_terminal_gets_warnings_wrapped_between_words_and_commands_whole(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    message = "Successive rounds moved together, so use `pocketbench compare a b` or --fixed-performance."
    found = [Problem("p", "warning", message)]
    assert terminal.problems(found).plain == f"warning [p]: {message}\n"
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert terminal.problems(found).plain.splitlines() == [
        "warning [p]: Successive rounds moved",
        "together, so use",
        "`pocketbench compare a b` or",
        "--fixed-performance.",
    ]
