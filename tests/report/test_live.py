from orchestrator.report import live


def test_a_terminal_gets_live_lines_with_a_bar_only_where_there_is_a_total(monkeypatch, capsys):
    for name, value in {"FORCE_COLOR": "1", "TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    with live.LiveProgress() as progress:
        for name in ("first", "second"):  # The display stops between the two.
            with progress.task(f"push {name}", 2000) as pushing:
                pushing.advance(1000)
                with progress.task("[bold]wait"):
                    pass
            shown = capsys.readouterr().err.splitlines()
            assert any(f"push {name}" in line and "1.0 kB of 2.0 kB" in line for line in shown)
            assert {"━" in line.rpartition("\x1b[2K")[2] for line in shown if "[bold]wait" in line} == {False}


def test_short_work_leaves_nothing_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr(live, "LOG_AFTER_S", float("inf"))
    with live.LiveProgress() as progress, progress.task("push", 10):
        progress.note("kept")
    assert capsys.readouterr().err == "kept\n"
