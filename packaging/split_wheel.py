"""Parts the whole wheel into autotune-runtime and autotune-kernels, and repairs each with auditwheel.

Usage: split_wheel.py WHEEL FOLDER
"""

import shutil
import subprocess
import sys
import tempfile
from configparser import ConfigParser
from pathlib import Path

import notices

PLATFORM = "manylinux_2_28_x86_64"
# What compiles. The rest serves.
KERNELS_FILES = [
    "autotune/bin",
    "autotune/libexec",
    "autotune/lib/cmake/autotune/autotune-tools*",
    "autotune_kernels-*.data",
]
RUNTIME_SUMMARY = "Serves the kernels that autotune-kernels has tuned, with no compiler"


def run(module: str, *words: str | Path) -> None:
    done = subprocess.run([sys.executable, "-m", module, *words], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)


def edit_fields(path: Path, changes: dict[str, list[str]]) -> None:
    """Replaces every line of each field that is named."""
    head, _, body = path.read_text().partition("\n\n")
    kept = [line for line in head.splitlines() if line.partition(":")[0] not in changes]
    added = [f"{field}: {value}" for field, values in changes.items() for value in values]
    path.write_text("\n".join(kept + added) + "\n\n" + body)


def keep_entry_points(info: Path, *, of_scripts: bool) -> None:
    groups = ConfigParser()
    groups.read(info / "entry_points.txt")
    for group in groups.sections():
        if (group == "console_scripts") != of_scripts:
            groups.remove_section(group)
    with (info / "entry_points.txt").open("w") as file:
        groups.write(file)


def split(runtime: Path, kernels: Path) -> None:
    """`runtime` is the whole wheel, unpacked."""
    (whole_info,) = runtime.glob("*.dist-info")
    version = whole_info.stem.partition("-")[2]
    for pattern in KERNELS_FILES:
        for path in list(runtime.glob(pattern)):
            moved = kernels / path.relative_to(runtime)
            moved.parent.mkdir(parents=True, exist_ok=True)
            path.rename(moved)
    kernels_info = shutil.copytree(whole_info, kernels / whole_info.name)
    runtime_info = whole_info.rename(runtime / f"autotune_runtime-{version}.dist-info")

    head = (kernels_info / "METADATA").read_text().partition("\n\n")[0].splitlines()
    needs = [line.partition(": ")[2] for line in head if line.startswith("Requires-Dist:")]
    of_extras = [need for need in needs if "extra ==" in need]
    edit_fields(
        runtime_info / "METADATA",
        {
            "Name": ["autotune-runtime"],
            "Summary": [RUNTIME_SUMMARY],
            "Requires-Dist": [need for need in needs if need not in of_extras],
            "Provides-Extra": [],
        },
    )
    edit_fields(kernels_info / "METADATA", {"Requires-Dist": [f"autotune-runtime=={version}", *of_extras]})
    edit_fields(kernels_info / "WHEEL", {"Tag": ["py3-none-linux_x86_64"]})
    keep_entry_points(runtime_info, of_scripts=False)
    keep_entry_points(kernels_info, of_scripts=True)
    notices.write(notices.of_runtime(), runtime_info / "licenses/third_party")
    notices.write(notices.of_kernels(), kernels_info / "licenses/third_party")


def main() -> None:
    whole, output = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("wheel", "unpack", whole, "--dest", folder / "whole")
        (runtime,) = (folder / "whole").iterdir()
        split(runtime, folder / "kernels")
        for half in (runtime, folder / "kernels"):
            run("wheel", "pack", half, "--dest-dir", folder)
        for former in output.glob("autotune_*.whl"):
            former.unlink()
        for wheel in folder.glob("*.whl"):
            run("auditwheel", "repair", wheel, "--plat", PLATFORM, "--only-plat", "--wheel-dir", output)
    for wheel in sorted(output.glob("autotune_*.whl")):
        print(f"{wheel} ({wheel.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
