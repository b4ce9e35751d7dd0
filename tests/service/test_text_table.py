from sigmakin_service.text_table import format_table


def test_columns_fit_their_widest_cell():
    rows = [["name", "σ", "note"], ["a", "12.5", ""], ["longer", "3"]]
    assert format_table(rows) == "name       σ  note\na       12.5\nlonger     3"
    assert format_table(rows, "<") == "name    σ     note\na       12.5\nlonger  3"


def test_rows_printed_one_at_a_time_line_up():
    rows = [["batch", "rate"], ["8", "1.0e+06"]]
    assert "\n".join(format_table([row], ">", (5, 7, 9)) for row in rows) == format_table(rows, ">")
