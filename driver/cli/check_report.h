// What `check` prints for one op, target and set of sizes.
#pragma once

#include <string>

#include "driver/jobs/check.h"

namespace autotune::cli {

struct CheckSubject {
  std::string name;
  std::string dtype;  // these two are empty for the op as it was written
  std::string layout;
};

int count_failures(const driver::CheckResult& result);
void print_check_text(const CheckSubject& subject, const driver::CheckResult& result);
void print_check_json(const CheckSubject& subject, const driver::CheckResult& result);

}  // namespace autotune::cli
