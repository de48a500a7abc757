#include "runtime/load/shipped_value.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"

namespace autotune {

ShippedValue::ShippedValue(const std::shared_ptr<const Device>& device, std::string_view bytes,
                           std::string op_name)
    : device_(device), memory_(device, bytes.size()), op_name_(std::move(op_name)) {
  device_->write(data(), bytes.data(), bytes.size());
  life_.emplace("shipped value", op_name_, bytes.size());
}

ShippedValue::~ShippedValue() {
  if (descriptor_ >= 0) close(descriptor_);
}

void ShippedValue::back_by(const std::string& path, const std::string& checksum) {
  constexpr std::size_t kFewestBytes = 64 << 10;
  rlimit most_files{};
  if (!device_->is_host() || memory_.size() < kFewestBytes || getrlimit(RLIMIT_NOFILE, &most_files) != 0)
    return;
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  // Most descriptors are left to the host, and so are all that select() can take.
  const auto most_used = static_cast<int>(std::min<rlim_t>(most_files.rlim_cur, FD_SETSIZE) / 2);
  if (descriptor_ >= most_used) close(std::exchange(descriptor_, -1));
  path_ = path;
  checksum_ = checksum;
}

ShippedValue::Lease ShippedValue::lease() {
  const std::lock_guard lock(mutex_);
  if (!life_) {
    auto* const to = static_cast<char*>(data());
    std::size_t done = 0;
    for (ssize_t count = 1; count > 0 && done < memory_.size(); done += std::max<ssize_t>(count, 0))
      count = pread(descriptor_, to + done, memory_.size() - done, static_cast<off_t>(done));
    if (hash_text({to, done}) != checksum_)
      fail(ErrorKind::WorkFailed, "{} has been written over since the model was opened", path_);
    life_.emplace("shipped value", op_name_, memory_.size());
  }
  ++leases_;
  return {data(), [self = shared_from_this()](void*) { self->end_lease(); }};
}

void ShippedValue::end_lease() {
  const std::lock_guard lock(mutex_);
  if (--leases_ > 0 || descriptor_ < 0) return;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* first = data();
  std::size_t rest = memory_.size();
  if (std::align(page, page, first, rest) != nullptr) madvise(first, rest / page * page, MADV_DONTNEED);
  life_.reset();
}

std::string ShippedValue::bytes() {
  const Lease kept = lease();
  std::string copy(memory_.size(), '\0');
  device_->read(copy.data(), data(), copy.size());
  return copy;
}

}  // namespace autotune
