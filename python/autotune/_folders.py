"""A folder as a value, to send to another process or machine."""

import os
from pathlib import Path, PurePosixPath

from ._errors import BadInputError

Files = dict[str, bytes]  # by relative path


def read(folder: str, known: Files | None = None) -> Files:
    """The files under the folder, but for those that `known` has with the same contents."""
    files = {}
    for path in Path(folder).rglob("*"):
        if path.is_file():
            name, contents = str(path.relative_to(folder)), path.read_bytes()
            if known is None or known.get(name) != contents:
                files[name] = contents
    return files


def write(folder: str, files: Files) -> None:
    for name, contents in files.items():
        if os.path.isabs(name) or ".." in PurePosixPath(name).parts:
            raise BadInputError(f"the path {name!r} leads out of its folder")
        path = Path(folder, name)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(contents)
