// The report: one HTML page, with no script and no reference to another file.
#pragma once

#include <string>
#include <vector>

#include "driver/report/findings.h"

namespace autotune::driver::report {

std::string render_page(const std::vector<Finding>& findings);

}  // namespace autotune::driver::report
