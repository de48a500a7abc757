#include "runtime/load/private_library.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "runtime/base/error.h"

namespace autotune {
namespace {

// The loader knows a library by its path, and a descriptor's number is used again. So the path also spells
// the file's inode, in steps that lead nowhere. It is not under /proc/self, which a debugger takes for its
// own.
std::string unique_path_of(int descriptor) {
  std::array<char, 32> process{};
  struct stat status{};
  if (readlink("/proc/self", process.data(), process.size() - 1) <= 0 || fstat(descriptor, &status) != 0)
    return "";
  std::string steps;
  for (ino_t bits = status.st_ino; bits != 0; bits >>= 1) steps += (bits & 1) != 0 ? "./" : "/";
  return fmt::format("/proc/{}/fd/{}{}", process.data(), steps, descriptor);
}

class LibraryCopy {
 public:
  LibraryCopy(const std::string& path, std::string bytes) {
    // Writing past the limit would send a signal, even to a file in memory.
    rlimit limit{};
    const bool fits = getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() <= limit.rlim_cur;
    if (const int file = fits ? memfd_create("autotune-kernel", MFD_CLOEXEC) : -1; file >= 0) {
      load_through(file, bytes);
      close(file);
    }
    if (library_) return;
    library_.emplace(path, bytes);  // a faulty library fails again here, under its own name
    unmapped_ = std::move(bytes);
  }
  ~LibraryCopy() {
    if (!mapped_.empty()) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
  }
  LibraryCopy(const LibraryCopy&) = delete;
  LibraryCopy& operator=(const LibraryCopy&) = delete;

  std::string_view bytes() const { return mapped_.empty() ? unmapped_ : mapped_; }
  const KernelLibrary& library() const { return library_.value(); }

 private:
  void load_through(int file, std::string_view bytes) {
    const std::string path = unique_path_of(file);
    if (path.empty() || write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) return;
    void* const mapping = mmap(nullptr, bytes.size(), PROT_READ, MAP_PRIVATE, file, 0);
    if (mapping == MAP_FAILED) return;
    try {
      library_.emplace(path, bytes);
      mapped_ = {static_cast<const char*>(mapping), bytes.size()};
    } catch (const Error&) {
      munmap(mapping, bytes.size());
    }
  }

  std::optional<KernelLibrary> library_;
  std::string_view mapped_;  // the pages that the loader has too
  std::string unmapped_;
};

class LoadedCopies {
 public:
  // It is never destroyed, since threads may go on loading while the process exits.
  static LoadedCopies& instance() {
    static LoadedCopies* const kAll = [] {
      const auto unlock = [] { instance().mutex_.unlock(); };
      pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
      return new LoadedCopies;
    }();
    return *kAll;
  }

  std::shared_ptr<const LibraryCopy> find(const std::string& path) {
    const std::lock_guard lock(mutex_);
    const auto found = by_path_.find(path);
    return found != by_path_.end() ? found->second.lock() : nullptr;
  }

  void add(const std::string& path, const std::shared_ptr<const LibraryCopy>& copy) {
    const std::lock_guard lock(mutex_);
    by_path_[path] = copy;
    if (by_path_.size() <= 2 * size_when_swept_) return;
    std::erase_if(by_path_, [](const auto& entry) { return entry.second.expired(); });
    size_when_swept_ = by_path_.size();
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const LibraryCopy>> by_path_;
  std::size_t size_when_swept_ = 0;
};

}  // namespace

PrivateLibrary load_private_library(const std::string& path, std::string bytes) {
  std::shared_ptr<const LibraryCopy> copy = LoadedCopies::instance().find(path);
  if (!copy || copy->bytes() != bytes) {
    copy = std::make_shared<const LibraryCopy>(path, std::move(bytes));
    LoadedCopies::instance().add(path, copy);
  }
  return {{copy, &copy->library()}, copy->bytes()};
}

}  // namespace autotune
