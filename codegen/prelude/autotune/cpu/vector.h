// Everything that a generated CPU kernel computes with. No system header is included, since parsing even
// <immintrin.h> takes ten times as long as compiling a kernel.
#pragma once

#include "autotune/cpu/division.h"
#include "autotune/cpu/lanes.h"
#include "autotune/cpu/math.h"
#include "autotune/cpu/memory.h"
#include "autotune/cpu/pointwise.h"
#include "autotune/cpu/rearrange.h"
#include "autotune/cpu/reduce.h"
#include "autotune/cpu/storage.h"
