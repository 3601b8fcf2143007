"""Detecting the encoding of a text file."""

import pytest

from latentry.data.files.source import Source
from latentry.data.files.text import open_text


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["España"]),
        ("cp1252", ["Genève", "Tromsø", "£3 flat"]),
        ("cp1250", ["Plzeň", "Třebíč", "Děčín"]),
        ("cp1250", ["Łódź", "Gdańsk"]),
        ("cp1251", ["Москва", "Казань"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp1254", ["Eskişehir", "Muğla", "Diyarbakır"]),
        ("cp932", ["東京", "大阪"]),
    ],
)
def test_a_code_page_is_recognised_and_named(encoding, words, load):
    dataset = load("".join(["town,x\nRoma,0\n", *(f"{word},1\n" for word in words)]).encode(encoding))
    assert dataset.schema.columns[0].values == sorted(["Roma", *words])
    assert words[0] in dataset.notes[0] and "pass --encoding" in dataset.notes[0]


def test_a_code_page_can_be_overruled(load):
    content = "town,x\nBrno,1\nCheb-Háje ø,2\n".encode("cp1252")
    assert load(content, encoding="cp1250").schema.columns[0].values[1] == "Cheb-Háje ř"


def test_an_accent_far_down_a_file_decides_its_encoding(load):
    content = ("word,x\n" + f"{'a' * 500},1\n" * 2200 + "café,2\n").encode("cp1252")
    assert load(content).schema.columns[0].values[1] == "café"


@pytest.mark.parametrize("shift", range(3))
def test_utf_8_on_one_long_line_is_known_wherever_the_scan_ends(shift):
    text, notes = " " * shift + "東京" * 400_000, []
    with open_text(Source("a.json", text.encode()), None, notes) as file:
        assert (file.read() == text, notes) == (True, [])
