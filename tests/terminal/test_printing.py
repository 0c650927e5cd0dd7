"""Printing."""

from mrigui.terminal.output import print_table


def test_a_wide_table_is_continued_below_and_no_name_or_number_is_cut(capsys):
    titles = [f"baseline lesion_contrast_{number}" for number in range(30)]
    numbers = [f"{number}.123 ± 0.5" for number in range(30)]
    print_table(["case", *titles, "about"], [["a_long_name_of_a_case", *numbers, "word " * 70]])
    printed = capsys.readouterr().out
    assert all(number in printed for number in numbers)
    assert all(title.split()[1] in printed for title in titles)
    assert printed.count("a_long_name_of_a_case") == printed.count("\n\n") + 1 > 2
    assert (printed.count("word"), max(map(len, printed.splitlines())) <= 200) == (70, True)
    print_table(["path", "x"], [["p" * 300, 1]])
    assert "p" * 300 in capsys.readouterr().out
