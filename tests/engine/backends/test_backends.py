import subprocess
import sys

import numpy as np
import pytest

import sigmakin
from sigmakin.backends.interface import address
from sigmakin.compiler.driver import Compilation
from sigmakin.errors import DeviceError, InputError
from sigmakin.kernel.ir import STAGED, Module
from sigmakin.kernel.trace import Tracer
from sigmakin.observables import OBSERVABLES
from sigmakin.runtime.kernels.module import batch_kernels
from support import assert_close, assert_identical, random_events, resolve

STRAIGHT_LINE, IN_STAGES = "g g > t t~", "w+ w- > w+ w-"


@pytest.mark.parametrize("bits", [64, 128, 256, 512])
@pytest.mark.parametrize("process", [STRAIGHT_LINE, IN_STAGES])
def test_every_simd_width_gives_the_same_values(shared_bridge, process, bits):
    if bits > sigmakin.cpu_target().simd_bits:
        pytest.skip(f"this processor has no {bits}-bit vectors")
    bridge = sigmakin.Bridge(process, backend=sigmakin.open_backend("cpu", simd_bits=bits))
    momenta, chances = random_events(bridge, 131), np.random.default_rng(1).random(131)
    expected, result = (b.sequence(momenta, rndhel=chances) for b in (shared_bridge(process), bridge))
    assert_close(bridge.sequence(momenta).me, expected.me)
    assert_close(result.me, expected.me)
    assert (result.helicity_index == expected.helicity_index).all()


def test_the_number_of_threads_changes_no_bit():
    one, three = (sigmakin.Bridge(IN_STAGES, backend=sigmakin.open_backend("cpu", threads=n)) for n in (1, 3))
    momenta = random_events(one, 3001)
    assert_identical(three.unweight(momenta, seed=1), one.unweight(momenta, seed=1))


def test_indices_have_64_bits(backend):
    """The buffers are named by an address that lies far before them."""
    far, tracer = 2**31 + 2**33, Tracer()
    tracer.buffer("result", writable=True)[tracer.index + far] = (
        tracer.buffer("given")[tracer.index + far] * 2.0
    )
    kernel = backend.load(backend.target.compile(Module([tracer.finish("twice")]))).kernel("twice")
    given, result, count = map(backend.to_device, (np.arange(300.0), np.zeros(300), np.array([300])))
    stream = backend.stream()
    stream.launch(
        kernel,
        address(count),
        300,
        [address({"given": given, "result": result}[name]) - 8 * far for name in kernel.parameters],
    )
    stream.wait()
    assert backend.to_host(result).tolist() == list(range(0, 600, 2))


def test_cuda_code_compiles_without_a_gpu():
    try:
        target = sigmakin.cuda_target("sm_90")
    except DeviceError as error:
        pytest.skip(str(error))
    binaries = [
        Compilation(resolve(STRAIGHT_LINE, precision="single").source)
        .compile(OBSERVABLES["summed"], target)
        .binary,
        Compilation(resolve(IN_STAGES).source).compile(OBSERVABLES["terms"], target).binary,
        target.compile(batch_kernels(4, 2)),
    ]
    assert [STAGED in binary.parameters for binary in binaries] == [False, True, False]
    assert all(binary.code.startswith(b"\x7fELF") for binary in binaries)
    with pytest.raises(InputError, match="sm_90"):
        sigmakin.cuda_target("h100")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "gpu"}, "auto, cuda or cpu"),
        ({"threads": 0}, "from 1 up"),
        ({"simd_bits": 96}, "no SIMD width"),
    ],
)
def test_a_bad_choice_of_back_end_is_named(options, message):
    with pytest.raises(InputError, match=message):
        sigmakin.open_backend(**{"name": "cpu"} | options)


def test_cuda_never_falls_back():
    with pytest.raises(DeviceError, match="no CUDA device"):
        sigmakin.open_backend("cuda", device=sigmakin.device_count())


LOAD_AMONG_DISTANT_HOLES = """
import mmap, sigmakin
from sigmakin.backends.library import compile_module
from sigmakin.runtime.kernels.module import batch_kernels

backend = sigmakin.open_backend("cpu")
binary = compile_module(backend.target, batch_kernels, 4, 2)
holes, walls = [], []
for pages in list(range(1, 9)) * 40:
    holes.append(mmap.mmap(-1, pages * mmap.PAGESIZE))
    walls.append(mmap.mmap(-1, 3 << 30, prot=0, flags=mmap.MAP_PRIVATE))
del holes
print(len([backend.load(binary) for _ in range(40)]))
"""


def test_kernels_load_into_a_fragmented_address_space():
    """In a child, since LLVM aborts on a relocation that is out of reach."""
    child = subprocess.run([sys.executable, "-c", LOAD_AMONG_DISTANT_HOLES], capture_output=True, text=True)
    assert child.stdout == "40\n", child.stderr
