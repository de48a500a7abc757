// Puts one bucket's kernels in the store.
#pragma once

#include <span>
#include <string>

#include "driver/core/buckets.h"
#include "driver/op/builder.h"
#include "driver/results/result.h"
#include "tuner/space/trial.h"

namespace autotune::driver {

// The log's op_key: one for each build and each bucket's sizes.
std::string bucket_key(const Builder& builder, const SizeBucket& bucket);

// What a search of the bucket is logged as.
tuner::Subject search_subject(const Builder& builder, const SizeBucket& bucket);

// What this very build has for the bucket that was tuned at these sizes. If its files are damaged, it has no
// ranks.
std::optional<TuneResult> committed_at(const Store& store, const Op& op, const std::string& build_id,
                                       const SymbolValues& sizes);

// For an op that is committed already, perhaps under another name or without its source, which it then gets.
// A read-only store is left as it is.
void adopt_committed(const Store& store, const Op& op, const Naming& naming);

// `ranking` is best first, and each `library` is the path of a file to copy. `details` is Bucket::details.
// Returns what the store then holds: a provisional ranking does not replace a final one.
TuneResult commit_bucket(const Builder& builder, const SizeBucket& bucket,
                         std::span<const RankedResult> ranking, const std::string& details, bool provisional);

// For a commit whose build, bucket and libraries are filled in. `source` is the workload's.
TuneResult finish_commit(Commit commit, const Builder& builder, std::string source,
                         const SymbolValues& sizes);

}  // namespace autotune::driver
