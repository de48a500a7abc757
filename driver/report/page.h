// The report: one HTML page, with no script and no reference to another file.
#pragma once

#include <string>
#include <vector>

#include "driver/report/entries.h"

namespace autotune::driver::report {

std::string render_page(const std::vector<Entry>& entries);

}  // namespace autotune::driver::report
