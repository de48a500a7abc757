#include "runtime/system/environment.h"

#include <strings.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace autotune {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool environment_switch(const char* name, bool usual) {
  const std::string text = environment_variable(name);
  if (text.empty()) return usual;
  for (const char* word : {"1", "true", "yes", "y", "on"}) {
    if (strcasecmp(text.c_str(), word) == 0) return true;
  }
  for (const char* word : {"0", "false", "no", "n", "off"}) {
    if (strcasecmp(text.c_str(), word) == 0) return false;
  }
  std::fprintf(stderr, "autotune: %s takes 1 or 0, not '%s'; using %d\n", name, text.c_str(), usual ? 1 : 0);
  return usual;
}

std::int64_t environment_count(const char* name, std::int64_t usual) {
  const std::string text = environment_variable(name);
  if (text.empty()) return usual;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && *end == '\0' && value >= 0) return value;
  std::fprintf(stderr, "autotune: %s takes a whole number of 0 or more, not '%s'; using %lld\n", name,
               text.c_str(), static_cast<long long>(usual));
  return usual;
}

}  // namespace autotune
