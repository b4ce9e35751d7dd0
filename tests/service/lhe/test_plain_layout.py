import io

import numpy as np

from sigmakin_service.lhe import reader

EVENT = (
    "<event id='1'>\n2 1 0.5 91 7.8D-3 0.118\n 11 -1 0 0 0 0 0 0 +4.5e1 45 0 0. 1.\n"
    " 23 1 1 1 0 0 0 0 45 101.7 91.2 0. 9\n# 4 5\n<rwgt>\n<wgt id='a'> 1 </wgt>\n</rwgt>\n</event>\n"
)


def read(text):
    source = reader.LheReader(io.BytesIO(b"<LesHouchesEvents><init></init>%b</LesHouchesEvents>" % text))
    try:
        return [(block.events.tobytes(), block.particles.tobytes()) for block in source.blocks()]
    except reader.EventFileError as error:
        return str(error)


def refuse(*_):
    raise ValueError


def test_usual_events_are_not_read_one_by_one(monkeypatch):
    monkeypatch.setattr(reader, "_read_event", None)
    assert read(EVENT.encode() * 3) == read(EVENT.replace("\n", "\r\n").replace(" 0", "\t0").encode() * 3)


def test_the_quick_way_agrees_with_the_slow_one_on_damaged_text(monkeypatch):
    random, texts = np.random.default_rng(1), []
    insertions = [b"", b"\n", b" ", b"\0", b"3", b"-", b"<", b",", b"\r", b"<event>", b"</event>", b"\xff"]
    for _ in range(600):
        text, place = EVENT.encode() * 3, random.integers(3 * len(EVENT))
        texts.append(text[:place] + insertions[random.integers(12)] + text[place + random.integers(3) :])
    quick = list(map(read, texts))
    monkeypatch.setattr(reader, "plain_numbers", refuse)
    for text, found in zip(texts, quick, strict=True):
        assert found == read(text), text
