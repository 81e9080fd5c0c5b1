"""Highlights, numbers and chart geometry."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnest_otel.console import formats
from harnest_otel.console.highlights import Doubt, Highlight, pieces
from harnest_otel.console.plotting import Chart, ChartSeries
from harnest_otel.console.views.basics import moment
from harnest_otel.model import Verdict


def split(text, *sentences):
    return pieces(
        text, [Highlight(each, Doubt(None, Verdict(kind="sentence", subject=each, passed=False))) for each in sentences]
    )


@pytest.mark.parametrize(
    ("text", "sentence", "marked"),
    [
        ("Hi. You get $50. Bye.", "You get $50.", ["You get $50."]),
        ("Hi.\n- **You**  get\n50%!", "You get 50%!", ["**You**  get\n50%!"]),
        ("It costs 5.50 today. It costs 5.", "It costs 5.", ["It costs 5."]),
        ("I doubt that it is free. It is free.", "It is free.", ["It is free."]),
        ("Nothing else. No.", "No.", ["No."]),
        ("It is free. Really. It is free.", "It is free.", ["It is free.", "It is free."]),
        ("已发货。退款五十元。谢谢。", "退款五十元。", ["退款五十元。"]),
        ("You get a refund.", "The user is refunded.", []),
        ("Anything.", "(.*)", []),
    ],
)
def test_the_sentence_is_marked_and_no_other(text, sentence, marked):
    assert [piece.text for piece in split(text, sentence) if piece.doubt] == marked


@given(st.text("ab .\n*(", max_size=40), st.lists(st.text("ab .(", max_size=6), max_size=4))
def test_pieces_add_up_to_the_text(text, sentences):
    assert "".join(piece.text for piece in split(text, *sentences)) == text


def test_rounding_hides_nothing():
    shares = [None, 0, 1e-9, 0.0004, 0.027, 0.53, 0.996, 0.99999, 1]
    assert " ".join(map(formats.percent, shares)) == "– 0% <0.01% 0.04% 2.7% 53% 99.6% >99.9% 100%"
    assert " ".join(map(formats.dollars, [None, 0, 0.000012, 0.7, 1234.5])) == "– $0 $0.000012 $0.70 $1,234.50"
    assert [formats.seconds(each) for each in (0, 0.0123, 0.326, 2.04, 120)] == [
        "0 s",
        "12 ms",
        "326 ms",
        "2 s",
        "120 s",
    ]
    assert [formats.score(each, 0.9) for each in (0.89996, 0.9, 1 / 3)] == ["0.89996", "0.9", "0.333"]


def test_a_step_with_no_score_is_a_gap_in_the_line():
    series = ChartSeries("rate", "main", [0.4, None, 0.2, 0.0])
    chart = Chart(starts=[moment(60 * n) for n in range(4)], step=60, series=[series], show=formats.percent)
    assert [text for _, text in chart.levels()] == ["0%", "20%", "40%"]
    lone, run = chart.outline(series).split("M")[1:]
    assert (lone, run) == ("0.00 0.0L12.50 0.0L25.00 0.0", "50.00 50.0L62.50 50.0L87.50 100.0L100.00 100.0")
    assert [text for _, text in chart.readings()] == ["00:00  rate 40%", "00:02  rate 20%", "00:03  rate 0%"]
