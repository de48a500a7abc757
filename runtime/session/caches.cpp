#include "runtime/session/caches.h"

#include <algorithm>
#include <set>

namespace autotune {
namespace {

struct Room {
  Array whole;
  int axis = 0;
  std::multiset<std::int64_t> lengths;  // of its arrays that are alive
};

struct Rooms {
  std::mutex mutex;
  std::map<const char*, Room> by_address;
};

// It is never destroyed, since an array may outlive every static object.
Rooms& all_rooms() {
  static auto* rooms = new Rooms;
  return *rooms;
}

void release(const char* address, std::int64_t length) {
  Rooms& rooms = all_rooms();
  decltype(rooms.by_address)::node_type unused;  // freed after the lock
  const std::lock_guard lock(rooms.mutex);
  std::multiset<std::int64_t>& lengths = rooms.by_address.at(address).lengths;
  lengths.erase(lengths.find(length));
  if (lengths.empty()) unused = rooms.by_address.extract(address);
}

// It unlocks, since a failure to make the owner releases the claim.
Cache claim(Room& room, std::int64_t length, std::unique_lock<std::mutex>& lock) {
  Cache cache{room.whole.slice(room.axis, 0, length), room.whole.shape[room.axis] - length};
  room.lengths.insert(length);
  lock.unlock();
  cache.array.owner = {cache.array.data, [length](const char* address) { release(address, length); }};
  return cache;
}

bool starts(const Room& room, const Array& past, int axis) {
  const Array& whole = room.whole;
  if (axis != room.axis || past.dtype != whole.dtype || past.shape.size() != whole.shape.size()) return false;
  for (int dim = 0; dim < std::ssize(past.shape); ++dim) {
    if (dim != axis && past.shape[dim] != whole.shape[dim]) return false;
    if (past.shape[dim] > 1 && past.strides[dim] != whole.strides[dim]) return false;
  }
  return true;
}

}  // namespace

std::optional<Cache> grow_in_place(const Array& past, int axis, std::int64_t length) {
  Rooms& rooms = all_rooms();
  std::unique_lock lock(rooms.mutex);
  const auto found = rooms.by_address.find(past.data);
  if (found == rooms.by_address.end()) return std::nullopt;
  Room& room = found->second;
  if (!starts(room, past, axis) || length > room.whole.shape[axis] ||
      *room.lengths.rbegin() > past.shape[axis])
    return std::nullopt;
  return claim(room, length, lock);
}

Cache grow_by_copy(const Array& past, int axis, std::int64_t length, std::int64_t most_spare,
                   ArrayPool& pool) {
  constexpr std::int64_t kLeastSpare = 64;
  Extents shape = past.shape;
  shape[axis] = length + std::min({std::max(length / 2, kLeastSpare), 16 * length, most_spare});
  Array whole = pool.take(past.dtype, std::move(shape));
  copy_array(past, whole.slice(axis, 0, past.shape[axis]));
  Rooms& rooms = all_rooms();
  std::unique_lock lock(rooms.mutex);
  const char* const address = whole.data;
  return claim(rooms.by_address[address] = {std::move(whole), axis}, length, lock);
}

}  // namespace autotune
