// The parts of a report on one finding. Each is HTML, and empty where it has nothing to show.
#pragma once

#include <string>

#include "driver/report/findings.h"

namespace autotune::driver::report {

// Of what is committed: result_panels.cpp.
std::string ranking_panel(const Finding& finding);
std::string roofline_panel(const Finding& finding);
std::string graph_panel(const Finding& finding);
std::string source_panel(const Finding& finding);

// Of what is logged: search_panels.cpp.
std::string progress_panel(const Finding& finding);
std::string samples_panel(const Finding& finding);
std::string failures_panel(const Finding& finding);
std::string time_panel(const Finding& finding);

// knobs_panel.cpp.
std::string knobs_panel(const Finding& finding);

}  // namespace autotune::driver::report
