"""The `autotune` command: this process becomes the program that the package carries."""

import os
import signal
import sys

from ._command import NOT_INSTALLED, PROGRAM


def main() -> None:
    if not os.path.exists(PROGRAM):
        print(f"autotune: error: {NOT_INSTALLED}", file=sys.stderr)
        sys.exit(3)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("AUTOTUNE_PYTHON", sys.executable)  # for tune-many
    os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])


if __name__ == "__main__":
    main()
