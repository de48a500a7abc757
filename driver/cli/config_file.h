// Ties a config file to what its config was tuned for, and says whether it still holds.
#pragma once

#include <string>

#include "driver/jobs/tune.h"
#include "driver/results/choose_kernel.h"
#include "tuner/recorded/text_log.h"

namespace autotune::cli {

// For ConfigFile::tuned_for. It is empty for a log that does not know its op's id.
std::string tuned_for(const driver::TuneResult& result);
std::string tuned_for(const tuner::Subject& subject);

driver::ConfigChoice choice_in(const tuner::ConfigFile& file);

// Throws BadInput if the file says that it was tuned for another op or target.
void require_tuned_for(const tuner::ConfigFile& file, const std::string& path, const driver::Workload& op,
                       const driver::Settings& settings);

// Whether the file stands for the search that `options` ask for, at their one set of sizes. One that does not
// say what it is for does so unless its config proves wrong here. A final one that does not gets a note.
bool stands_for_search(const tuner::ConfigFile& file, const std::string& path, const driver::Workload& op,
                       const driver::Settings& settings, const driver::TuneOptions& options);

}  // namespace autotune::cli
