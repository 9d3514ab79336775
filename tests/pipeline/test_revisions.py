from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.messages import validate
from pipeline.revisions import History


def version(name, day=None):
    content = {"deleted": True} if name == "-" else {"text": name}
    return validate({"id": 1, "updated_at": day and f"2027-01-{day:02}", **content}, UTC)


def outcome(deliveries):
    history, text = History(), None
    for message, position in deliveries:
        if history.admit(message, position):
            text = message.text or "-"
    return text


@pytest.mark.parametrize(
    ("versions", "expected"),
    [("AB", "B"), ("ABA", "B"), ("A-A", "-"), ("A-B", "B"), ("A-B-", "-"), ("A-BA-B", "B")],
)
def test_undated_versions_apply_in_order_and_old_ones_are_ignored(versions, expected):
    assert outcome((version(name), None) for name in versions) == expected


def test_a_date_brings_an_earlier_text_back():
    assert outcome((version(*each), None) for each in [("A", 1), ("B", 2), ("A", 3)]) == "A"


@given(st.permutations([("A", 1), ("B", 2), ("-", 3), ("C", 4), ("B", 2), ("-", 3)]))
def test_the_latest_date_wins_in_any_order(versions):
    assert outcome((version(*each), None) for each in versions) == "C"


@given(st.text("AB-", min_size=1, max_size=6), st.booleans(), st.data())
def test_redelivering_the_unacknowledged_tail_changes_nothing(names, numbered, data):
    deliveries = [(version(name), place if numbered else None) for place, name in enumerate(names, 1)]
    start = data.draw(st.integers(0, len(names) - 1))
    assert outcome(deliveries + deliveries[start:]) == outcome(deliveries)


def test_a_stale_intake_cannot_repeat_a_delete_over_newer_text():
    delete = (version("-"), 2)
    assert outcome([(version("A"), 1), delete, (version("B"), 3), delete]) == "B"
