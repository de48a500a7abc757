#!/bin/sh
# A graph compiler's two steps, with `autotune` on the PATH. It writes into the working folder.
set -eu
here=$(dirname "$0")
build() {
  autotune compile --tiling-def "$here/negate_tiling_data.h" --host-tiling "$here/tiling.cpp" --kernel "$here/kernel.cpp" \
    --output-file negate.so "$@"
}

# Every candidate is timed into the log. Then the top 2 and the default are timed again, and appended.
AUTOFUSE_FLAGS=--autofuse_enable_pgo=true AUTOFUSE_DFX_FLAGS=--autofuse_pgo_topn=2 \
  build --spec "$here/spec.json" --candidates "$here/candidates.txt" --search-log search.txt
cat search.txt

# The winner comes from those last lines, and later compiles need only its config file.
autotune select search.txt --config-file negate.config
build --config-file negate.config
