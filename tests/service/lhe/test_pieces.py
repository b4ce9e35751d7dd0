import io
import zlib

import numpy as np
import pytest

from sigmakin_service.lhe import pieces


def written(texts, compress=True):
    with pieces.piece_writer(file := io.BytesIO(), compress) as write:
        for text in texts:
            write(lambda text=text: text)
    return file.getvalue()


@pytest.mark.parametrize("count", [0, 1, 40])
def test_the_pieces_are_one_gzip_member_whatever_the_threads(count, monkeypatch):
    random = np.random.default_rng(count)
    texts = [b"", *(random.bytes(random.integers(300)) * random.integers(400) for _ in range(count))][-count:]
    packed = written(texts)
    unpacker = zlib.decompressobj(wbits=31)  # it checks the length and the checksum
    assert unpacker.decompress(packed) == b"".join(texts) == written(texts, compress=False)
    assert (unpacker.eof, unpacker.unused_data) == (True, b"")
    monkeypatch.setattr(pieces, "writing_threads", lambda: 5)
    assert written(texts) == packed


def test_an_error_in_a_piece_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), pieces.piece_writer(io.BytesIO(), True) as write:
        write(lambda: 1 / 0)
