"""What a request's headers say."""

import pytest

from latentry.service.rest.http_request import file_name


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("attachment; filename*=UTF-8''caf%C3%A9%20%232.xlsx", "café #2.xlsx"),
        ("attachment; filename*=UTF-8''Anna's%20(2).csv", "Anna's (2).csv"),
        ("attachment; filename=\"cafe.csv\"; filename*=utf-8'fr'caf%C3%A9.csv", "café.csv"),
        ('attachment; filename="100%25; café.csv"', "100%25; café.csv"),
        ("attachment; filename*=UTF-8''Shot%20%201%E2%80%AFPM.png", "Shot  1\u202fPM.png"),
        ("attachment; FILENAME=orders.csv", "orders.csv"),
        ("attachment; filename*=UTF-8''a%0D%0Ab%00%E2%80%AE%FF.csv", "a b \ufffd.csv"),
        (f"attachment; filename={'x' * 5000}.csv", f"{'x' * 127}…{'x' * 124}.csv"),
        ('attachment; filename=" "', None),
        ("attachment", None),
        ("", None),
    ],
    ids=range(11),
)
def test_a_body_is_named_by_its_content_disposition(header, name):
    assert file_name({b"content-disposition": header.encode()}) == name
