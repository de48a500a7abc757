#include "runtime/profile/export.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "runtime/base/error.h"
#include "runtime/profile/tally.h"
#include "runtime/system/clock.h"
#include "runtime/system/environment.h"
#include "runtime/system/quiet_files.h"

namespace autotune::profile {
namespace {

constexpr const char* kTraceEnding = ".trace.json";

// Dots part the fields of a file's name, so a field has none.
std::string name_field(std::string text) {
  constexpr std::size_t kLongest = 64;
  text.resize(std::min(text.size(), kLongest));
  for (char& c : text) {
    const bool is_plain =
        (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-';
    if (!is_plain) c = '_';
  }
  return text;
}

void write_files(const Recording& recording) {
  make_folders(recording.options.folder);
  std::vector<Demand> pending;
  pending.reserve(recording.pending.size());
  for (const auto& [tally, demand] : recording.pending) pending.push_back(demand);
  std::ranges::sort(pending, std::greater(), &Demand::calls);
  const Summaries summaries = write_summaries(recording, pending);
  // The small ones first, which a disk that is nearly full may still take.
  replace_file(recording.stem + ".summary.json", summaries.json, Access::Private);
  replace_file(recording.stem + ".summary.csv", summaries.csv, Access::Private);
  replace_file(recording.stem + ".summary.txt", summaries.text, Access::Private);
  for (const auto& [tally, demand] : recording.pending) export_op_of(*tally, recording.options.folder);
  replace_file(recording.stem + kTraceEnding, write_trace(recording), Access::Private);
}

// Beside the profile, or else in the temporary folder. Returns its path, or nothing.
std::string leave_error_file(const std::string& stem, const std::string& message) {
  const std::string temporary = environment_path("TMPDIR");
  const std::string elsewhere =
      fmt::format("{}/autotune-{}", temporary.empty() ? "/tmp" : temporary, stem.substr(stem.rfind('/') + 1));
  for (const std::string& path : {stem + ".error.txt", elsewhere + ".error.txt"}) {
    try {
      replace_file(path, message + "\n", Access::Private);
      return path;
    } catch (const Error&) {
      continue;
    }
  }
  return "";
}

}  // namespace

std::string claim_stem(const Options& options) {
  std::string first = fmt::format("{}/{}.{}.rank{}.pid{}", options.folder, name_field(options.run_id),
                                  options.component, options.rank, getpid());
  try {
    make_folders(options.folder);
  } catch (const Error&) {
    return first;  // the export fails in the same way, and reports it
  }
  // Containers and hosts share process ids, and a process may profile twice.
  for (int number = 1;; ++number) {
    std::string stem = number == 1 ? first : fmt::format("{}-{}", first, number);
    if (access((stem + ".error.txt").c_str(), F_OK) == 0) continue;
    const int file = open((stem + kTraceEnding).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0) close(file);
    if (file >= 0 || errno != EEXIST) return stem;
  }
}

void write_recording(Recording& recording) {
  recording.finish(now_ns());
  write_files(recording);
}

std::string export_recording(Recording& recording) {
  try {
    write_recording(recording);
    return recording.stem;
  } catch (const std::exception& error) {
    const std::string message = fmt::format("the profile was not exported: {}", error.what());
    const std::string path = leave_error_file(recording.stem, message);
    const std::string trace = recording.stem + kTraceEnding;
    if (try_read_file(trace) == "") unlink(trace.c_str());  // only the claim
    fail(ErrorKind::Unavailable, "{}{}", message, path.empty() ? "" : fmt::format(" (noted in {})", path));
  }
}

}  // namespace autotune::profile
