from types import SimpleNamespace

import pytest

from sigmakin.backends.cuda import target
from sigmakin.backends.cuda.extra import suitable_version
from sigmakin.errors import DeviceError, InputError


@pytest.fixture
def nvrtc(monkeypatch):
    def install(version, architectures):
        stand_in = SimpleNamespace(getVersion=lambda: version, getSupportedArchs=lambda: architectures)
        monkeypatch.setattr(target, "_nvrtc", lambda: stand_in)

    return install


def test_an_old_nvrtc_is_refused(nvrtc):
    nvrtc((12, 2), [70, 90])
    with pytest.raises(DeviceError, match=r"12\.2 is too old.*12\.4"):
        target.cuda_target("sm_90")


def test_a_v100_is_sent_to_cuda_12(nvrtc):
    nvrtc((13, 0), [75, 90])
    with pytest.raises(DeviceError, match="extra cuda12"):
        target.cuda_target("sm_70")
    assert suitable_version(13000, [90, 70]) == suitable_version(12080, [90]) == "12"
    assert suitable_version(13000, [75, 90]) == "13"
    assert suitable_version(0, []) == ""


def test_shared_memory_is_the_devices_or_the_published_figure(nvrtc):
    nvrtc((13, 4), [88, 107, 130])
    assert [target.cuda_target(name).shared_bytes >> 10 for name in ("sm_88", "sm_107")] == [99, 227]
    assert target.cuda_target("sm_130", 300 << 10).machine("f64").scratch_bytes == 300 << 10
    with pytest.raises(InputError, match="shared memory of sm_130"):
        target.cuda_target("sm_130")
