// Builds of one op that differ only in what made them, as those from before and after an upgrade do. Each may
// have been tuned at other sizes, so the preferred one borrows the buckets that it lacks from the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/store/manifest.h"

namespace autotune {

bool are_siblings(const StoredBuild& a, const StoredBuild& b);

struct BucketPlace {
  std::size_t index = 0;  // keeps the buckets in the order of their sizes
  bool replaces = false;  // the provisional one that is there
};

// Where a sibling's bucket goes among those that serve so far. Nothing if they do as well without it.
std::optional<BucketPlace> place_for(std::span<const Bucket> serving, const Bucket& offered);

// Of `builds`, best first and not empty, the one whose bucket serves these sizes: the first or a sibling.
std::size_t build_serving(std::span<const Manifest> builds, std::span<const std::int64_t> sizes);

// Puts a bucket, or what goes with it, in its place.
template <typename Item>
void put_at(const BucketPlace& place, std::vector<Item>& items, Item item) {
  if (place.replaces) {
    items[place.index] = std::move(item);
  } else {
    items.insert(items.begin() + place.index, std::move(item));
  }
}

}  // namespace autotune
