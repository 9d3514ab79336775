import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.messages import MAX_BYTES, Rejected, decode, validate
from pipeline.text import readable


def parse(message):
    payload = message if isinstance(message, bytes) else json.dumps(message).encode()
    return validate(decode(payload), ZoneInfo("Asia/Tokyo"), ["review", "tourism"])


def nested(depth):
    return b'{"id":1,"text":"a","meta":' + b'{"a":' * (depth - 1) + b"1" + b"}" * depth


def test_defaults_unknown_keys_and_japan_time():
    message = parse({"id": 7, "text": "良い", "created_at": "2027-01-02T09:30:00", "plan": "A", "meta": {"b": 1}})
    assert (message.id, message.source, message.kind) == ("7", "default", "review")
    assert message.meta == {"plan": "A", "b": 1}
    assert message.created_at == datetime(2027, 1, 2, 0, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ({"text": "a"}, "id: Field required"),
        ({"id": True, "text": "a"}, "id:"),
        ({"id": 1.5, "text": "a"}, "id:"),
        ({"id": "", "text": "a"}, "id:"),
        ({"id": "a\0", "text": "a"}, "id: must not contain NUL"),
        ({"id": "x" * 257, "text": "a"}, "id: String should have at most 256"),
        ({"id": 1}, "text: is required"),
        ({"id": 1, "text": " \n\0\u3000"}, "text: is required"),
        ({"id": 1, "text": 5}, "text:"),
        ({"id": 1, "text": "あ" * 20_001}, "text: String should have at most 20000"),
        ({"id": 1, "text": "a", "kind": "film"}, "kind: is not one of review, tourism"),
        ({"id": 1, "text": "a", "created_at": "yesterday"}, "created_at:"),
        ({"id": 1, "text": "a", "created_at": 20270102}, "created_at:"),
        ({"id": 1, "text": "a", "updated_at": "0001-01-01T00:00:00+09:00"}, "updated_at:"),
        ({"id": 1, "text": "a", "ratings": {"総合": 6}}, "ratings.総合:"),
        ({"id": 1, "text": "a", "ratings": {"総合": True}}, "ratings.総合:"),
        ({"id": 1, "text": "a", "meta": [1]}, "meta:"),
        ({"id": 1, "text": "a", "deleted": "false"}, "deleted:"),
        ([1], "must be a JSON object"),
        (b"", "not valid JSON"),
        ('{"id":1,"text":"良い"}'.encode("cp932"), "not JSON in UTF-8"),
        (b'{"id":' + b"9" * 5000 + b"}", "not valid JSON"),
        (b" " * (MAX_BYTES + 1), "limit of 256 KiB"),
        (b"[" * 100_000, "limit of 32 levels"),
        (nested(33), "limit of 32 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_field_or_limit(message, reason):
    with pytest.raises(Rejected, match=reason):
        parse(message)


def test_messages_at_each_limit_are_accepted():
    assert len(parse({"id": "あ" * 256, "text": "あ" * 20_000}).text) == 20_000
    assert parse(nested(32)).meta
    assert parse(b'{"id":1,"text":"a"}'.ljust(MAX_BYTES)).text == "a"


def test_what_postgres_cannot_store_is_replaced_and_nothing_is_cut():
    message = parse(b'{"id":1,"text":"a\\u0000b\\ud83dc","x\\u0000":[NaN,1e999],"ratings":{"a":NaN}}')
    assert (message.text, message.meta, message.ratings) == ("a b\ufffdc", {"x ": [None, None]}, {})


def test_models_read_entities_and_widths_folded_but_urls_intact():
    assert readable("ｻｰﾋﾞｽ&hellip; &#x1F600;\r\n\r\n１２ /?a=1&copy=2") == "サービス... 😀\n12 /?a=1&copy=2"


_scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8)
_times = st.datetimes().map(datetime.isoformat)
_values = st.recursive(_scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)
_fields = dict.fromkeys(["source", "subject", "ratings", "meta", "deleted", "other"], _values)
_fields |= dict.fromkeys(["created_at", "updated_at"], _times | _scalars)


@given(
    st.fixed_dictionaries({"id": st.just(1) | _scalars, "text": st.just("a") | _scalars}, optional=_fields)
    | st.binary()
)
def test_any_input_is_refused_or_survives_publishing_again(data):
    try:
        message = parse(data)
    except Rejected:
        return
    assert "\0" not in message.text
    assert parse(message.encode()).fingerprint() == message.fingerprint()
