// The parts of a report on one entry. Each is HTML, and empty where it has nothing to show.
#pragma once

#include <string>

#include "driver/report/entries.h"

namespace autotune::driver::report {

// Of what is committed: result_panels.cpp.
std::string ranking_panel(const Entry& entry);
std::string roofline_panel(const Entry& entry);
std::string graph_panel(const Entry& entry);
std::string source_panel(const Entry& entry);

// Of what is logged: search_panels.cpp.
std::string progress_panel(const Entry& entry);
std::string samples_panel(const Entry& entry);
std::string failures_panel(const Entry& entry);
std::string time_panel(const Entry& entry);

// knobs_panel.cpp.
std::string knobs_panel(const Entry& entry);

}  // namespace autotune::driver::report
