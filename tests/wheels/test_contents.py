"""What each wheel holds."""

import sys
from pathlib import Path
from zipfile import ZipFile

from old_linux import DIST, ROOT, VERSION, run

RUNTIME = DIST / f"autotune_runtime-{VERSION}-cp310-abi3-manylinux_2_28_x86_64.whl"
KERNELS = DIST / f"autotune_kernels-{VERSION}-py3-none-manylinux_2_28_x86_64.whl"


def files_of(wheel):
    return {name for name in ZipFile(wheel).namelist() if not name.endswith("/")}


def test_they_are_small_and_share_no_file():
    assert RUNTIME.stat().st_size < 5e6
    assert KERNELS.stat().st_size < 100e6
    assert not files_of(RUNTIME) & files_of(KERNELS)
    assert not [name for name in files_of(RUNTIME) if "/bin/" in name or "/libexec/" in name]


def test_the_extensions_keep_to_the_stable_abi_and_have_stubs():
    printed = run(sys.executable, "-m", "abi3audit", "--strict", "--summary", RUNTIME)
    assert " 0 ABI version mismatches and 0 ABI violations" in " ".join(printed.split())
    files = files_of(RUNTIME)
    stubs = {name.replace(".abi3.so", ".pyi") for name in files if name.endswith(".abi3.so")}
    assert len(stubs) == 2 and stubs | {"autotune/py.typed"} <= files


def test_each_has_the_licences_of_what_it_links():
    for wheel, linked in ((RUNTIME, {"fmt", "gcc", "nanobind"}), (KERNELS, {"llvm", "libcsv", "LGPL-2.1"})):
        licences = {Path(name).stem for name in files_of(wheel) if ".dist-info/licenses/" in name}
        assert {"LICENSE", "NOTICE"} | linked <= licences


def test_nothing_names_the_checkout():
    for wheel in map(ZipFile, (RUNTIME, KERNELS)):
        assert [name for name in wheel.namelist() if f"{ROOT}/".encode() in wheel.read(name)] == []
