#include "runtime/load/shipped_value.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <map>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/system/zeroed_memory.h"

namespace autotune {
namespace {

std::shared_ptr<void> memory_on(const std::shared_ptr<const Device>& device, std::size_t bytes) {
  if (device->is_host()) return zeroed_memory(bytes);
  const auto buffer = std::make_shared<DeviceBuffer>(device, bytes);
  return {buffer, buffer->data()};
}

// Most descriptors are left to the host, and so are all that select() can take.
bool is_worth_a_descriptor(std::size_t bytes, int descriptor) {
  constexpr std::size_t kFewestBytes = 64 << 10;
  rlimit most_files{};
  return bytes >= kFewestBytes && getrlimit(RLIMIT_NOFILE, &most_files) == 0 &&
         descriptor < static_cast<int>(std::min<rlim_t>(most_files.rlim_cur, FD_SETSIZE) / 2);
}

}  // namespace

ShippedValue::ShippedValue(std::shared_ptr<const Device> device, std::size_t bytes, std::string op_name)
    : device_(std::move(device)),
      size_(bytes),
      memory_(memory_on(device_, bytes)),
      op_name_(std::move(op_name)) {}

ShippedValue::ShippedValue(const std::shared_ptr<const Device>& device, std::string_view bytes,
                           std::string op_name)
    : ShippedValue(device, bytes.size(), std::move(op_name)) {
  device_->write(data(), bytes.data(), bytes.size());
  life_.emplace("shipped value", op_name_, bytes.size());
}

std::shared_ptr<ShippedValue> ShippedValue::weight(const std::shared_ptr<const Device>& host,
                                                   const std::string& path, const std::string& checksum,
                                                   std::size_t bytes, const std::string& op_name) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::size_t>, std::weak_ptr<ShippedValue>> held;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    fail(ErrorKind::WorkFailed, "{} is missing or cannot be read", path);
  if (std::cmp_not_equal(status.st_size, bytes))
    fail(ErrorKind::WorkFailed, "{} is damaged: its size is wrong", path);
  if (const std::lock_guard lock(mutex); auto known = held[{checksum, bytes}].lock()) return known;

  std::shared_ptr<ShippedValue> value(new ShippedValue(host, bytes, op_name));
  value->path_ = path;
  value->checksum_ = checksum;
  value->descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (value->descriptor_ < 0) fail(ErrorKind::WorkFailed, "{} is missing or cannot be read", path);
  if (!value->read_file()) fail(ErrorKind::WorkFailed, "{} is damaged: its checksum is wrong", path);
  if (!is_worth_a_descriptor(bytes, value->descriptor_)) close(std::exchange(value->descriptor_, -1));
  const std::lock_guard lock(mutex);
  if (std::has_single_bit(held.size()))
    std::erase_if(held, [](const auto& one) { return one.second.expired(); });
  held[{checksum, bytes}] = value;
  return value;
}

ShippedValue::~ShippedValue() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool ShippedValue::read_file() {
  auto* const to = static_cast<char*>(data());
  std::size_t done = 0;
  for (ssize_t count = 1; count > 0 && done < size_; done += std::max<ssize_t>(count, 0))
    count = pread(descriptor_, to + done, size_ - done, static_cast<off_t>(done));
  if (hash_text({to, done}) != checksum_) return false;
  life_.emplace("shipped value", op_name_, size_);
  return true;
}

ShippedValue::Lease ShippedValue::lease() {
  const std::lock_guard lock(mutex_);
  if (!life_ && !read_file())
    fail(ErrorKind::WorkFailed, "{} has been written over since the model was opened", path_);
  return add_lease();
}

ShippedValue::Lease ShippedValue::lease_if_in_memory() {
  const std::lock_guard lock(mutex_);
  return life_ ? add_lease() : nullptr;
}

ShippedValue::Lease ShippedValue::add_lease() {
  ++leases_;
  return {data(), [self = shared_from_this()](void*) { self->end_lease(); }};
}

void ShippedValue::end_lease() {
  const std::lock_guard lock(mutex_);
  if (--leases_ > 0 || descriptor_ < 0) return;
  // Or the system would in time fill the gap again, to make a huge page.
  madvise(data(), size_, MADV_NOHUGEPAGE);
  madvise(data(), size_, MADV_DONTNEED);
  life_.reset();
}

std::string ShippedValue::bytes() {
  const Lease kept = lease();
  std::string copy(size_, '\0');
  device_->read(copy.data(), data(), copy.size());
  return copy;
}

}  // namespace autotune
