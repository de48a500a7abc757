#include "negate_tiling_data.h"

extern "C" void plan_negate(NegateTiling* tiling) {
#ifdef AUTOTUNE_CONFIG_block
  tiling->block = AUTOTUNE_CONFIG_block;
#endif
  tiling->blocks = (tiling->n + tiling->block - 1) / tiling->block;
}
