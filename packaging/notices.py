"""The licences of what each wheel holds, as the packages that it was built from state them. See NOTICE."""

import shutil
from importlib.metadata import distribution
from pathlib import Path

DEBIAN_PACKAGES_IN_BOTH = {
    "fmt": "libfmt-dev",
    "nlohmann-json": "nlohmann-json3-dev",
    "rapidjson": "rapidjson-dev",
    "xxhash": "libxxhash-dev",
    "dlpack": "libdlpack-dev",
    "opencl-headers": "opencl-c-headers",
    "gcc": "libstdc++6",
}
DEBIAN_PACKAGES_IN_KERNELS = {
    "llvm": "llvm-19-dev",
    "protobuf": "libprotobuf-dev",
    "onnx": "libonnx-dev",
    "sqlite": "libsqlite3-dev",
    "zlib": "zlib1g-dev",
    "zstd": "libzstd-dev",
    "libcsv": "libcsv3",
}


def _of_debian(packages: dict[str, str], cited: list[str]) -> dict[str, Path]:
    files = {name: Path("/usr/share/doc", package, "copyright") for name, package in packages.items()}
    return files | {name: Path("/usr/share/common-licenses", name) for name in cited}


def _of_python(name: str) -> Path:
    files = [file for file in distribution(name).files or [] if ".dist-info/" in str(file)]
    return Path(min((file for file in files if file.stem == "LICENSE"), key=lambda f: len(f.parts)).locate())


def of_runtime() -> dict[str, Path]:
    of_python = {name: _of_python(name) for name in ("nanobind", "numpy")}
    return _of_debian(DEBIAN_PACKAGES_IN_BOTH, ["GPL-3"]) | of_python


def of_kernels() -> dict[str, Path]:
    return _of_debian(DEBIAN_PACKAGES_IN_BOTH | DEBIAN_PACKAGES_IN_KERNELS, ["GPL-3", "LGPL-2.1"])


def write(notices: dict[str, Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    for name, source in notices.items():
        shutil.copyfile(source, folder / f"{name}.txt")
