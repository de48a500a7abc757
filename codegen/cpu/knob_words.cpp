#include "codegen/cpu/knob_words.h"

#include <fmt/core.h>

#include "codegen/cpu/attention_knobs.h"
#include "codegen/cpu/product_knobs.h"
#include "codegen/cpu/schedule.h"
#include "codegen/cpu/structure.h"

namespace autotune::codegen::cpu {
namespace {

// For the values from 0 on. The last serves all greater ones, and may have a place for the value.
const std::map<std::string_view, std::vector<std::string_view>>& phrases() {
  static const std::map<std::string_view, std::vector<std::string_view>> table = {
      {kAttention, {"storing the scores", "using each block of scores as it is made"}},
      {kAttentionTile, {"using another register tile"}},
      {kAttentionThin, {"reading keys in place for up to {} rows"}},
      {kAttentionRows, {"sharing packed keys between {} rows"}},
      {kAttentionKeys, {"taking {} keys in a block"}},
      {kMerge, {"keeping a short axis apart", "walking a short axis as one with the next"}},
      {kStore, {"computing a value again", "storing a value that was computed again"}},
      {kTile,
       {"running each stage over whole tensors", "taking a tile through all the stages",
        "summing rows and columns in one sweep"}},
      {kTileRows, {"taking {} rows in a tile"}},
      {kTurn,
       {"reading tensors as they lie", "turning tiles of a transposed operand", "giving each lane a row"}},
      {kTurnRows, {"turning {} rows at a time"}},
      {kForm, {"laying vectors along the first axis", "laying vectors along another axis"}},
      {kSplitColumns, {"giving each thread its own columns", "sharing each column between threads"}},
      {kLanes, {"using vectors of {} lanes"}},
      {kUnroll, {"", "taking one vector in a step", "taking {} vectors in a step"}},
      {kRows, {"", "taking one row at a time", "taking {} rows at a time"}},
      {kKeep,
       {"recomputing in each pass", "keeping costly values between passes", "keeping values between passes"}},
      {kPipeline,
       {"finishing each row first", "overlapping the passes of rows", "running all passes in one loop"}},
      {kStream, {"writing through the caches", "writing past the caches"}},
      {kTasks, {"", "staying on one thread", "cutting the work into {} tasks"}},
      {kPrefetch, {"leaving loads to the hardware's prefetcher", "prefetching {} bytes ahead"}},
      {kPrefetchOut, {"not prefetching outputs", "prefetching outputs {} bytes ahead"}},
      {kPrefetchRow, {"not prefetching the next row", "prefetching the next row"}},
      {kColumns, {"sweeping {} columns at a time"}},
      {kBlock, {"summing {} rows in registers"}},
      {kProductTile, {"using another register tile"}},
      {kProductPack, {"reading an operand in place", "packing an operand in another way"}},
      {kProductCopyRows, {"reading a product's rows in place", "copying a product's rows"}},
      {kProductPrefetch, {"not prefetching weights", "prefetching weights {} bytes ahead"}},
      {kProductWiden, {"widening weights as they are loaded", "widening each block of weights once"}},
      {kProductRows, {"multiplying {} rows in a block"}},
      {kProductDepth, {"multiplying blocks {} deep"}},
      {kProductCache, {"keeping {} KB of an operand in cache"}}};
  return table;
}

}  // namespace

std::string knob_in_words(const std::string& knob, std::int64_t value) {
  const std::string_view without_site =
      std::string_view(knob).substr(0, knob.find_last_not_of("_0123456789") + 1);
  const auto entry = phrases().find(without_site);
  if (entry == phrases().end()) return {};
  const std::vector<std::string_view>& texts = entry->second;
  return fmt::format(fmt::runtime(texts[std::min(value, std::ssize(texts) - 1)]), value);
}

}  // namespace autotune::codegen::cpu
