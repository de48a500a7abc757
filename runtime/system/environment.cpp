#include "runtime/system/environment.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace autotune {
namespace {

// An empty name is this user's.
std::string home_in_user_database(const std::string& user) {
  passwd entry{};
  passwd* found = nullptr;
  std::string room(1 << 14, '\0');
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, room.data(), room.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, room.data(), room.size(), &found);
  }
  return found != nullptr ? found->pw_dir : "";
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Services and `env -i` run with no HOME.
std::string home_folder() {
  const std::string home = environment_variable("HOME");
  return home.empty() ? home_in_user_database("") : home;
}

std::string expand_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::size_t end = std::min(path.find('/'), path.size());
  const std::string home = end == 1 ? home_folder() : home_in_user_database(path.substr(1, end - 1));
  return home.empty() ? path : home + path.substr(end);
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
