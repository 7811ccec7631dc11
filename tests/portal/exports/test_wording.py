from dataclasses import replace

import pytest

from federation.reports import lettering, wording


@pytest.mark.parametrize(
    ("probability", "text"),
    [(0, "<1%"), (0.004, "<1%"), (0.01, "1%"), (0.5, "50%"), (0.996, ">99%"), (1, ">99%")],
)
def test_nothing_rounds_to_certainty(probability, text):
    assert wording.percent(probability) == text


def test_notes_claim_no_certainty_either(report):
    noted = replace(report, notes=["Sensitivity 100%, missed 0.0%, specificity 90%, error 5.0%."])
    assert wording.notes(noted) == ["Sensitivity >99%, missed <1%, specificity 90%, error 5.0%."]


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("Łódź Палата Θάλαμος", "Łódź Палата Θάλαμος"),
        ("e\u0301", "é"),
        ("山7", "[U+5C71]7"),
        ("אב", "[U+05D0][U+05D1]"),
        ("12\u202e34", "12[U+202E]34"),
        ("a\x00\tb\r\nc", "a[U+0000] b\nc"),
    ],
)
def test_what_would_print_wrongly_is_given_by_number(typed, printed):
    assert lettering.printable(typed) == printed
    assert lettering.needs_codes(typed) == ("[U+" in printed)
