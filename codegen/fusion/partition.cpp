// Nodes join their latest producer; then groups, and last single nodes, sink to their only consumer wherever
// that saves memory traffic. Groups run in the order in which they were made, so no step can form a cycle.
#include "codegen/fusion/partition.h"

#include <algorithm>
#include <optional>
#include <set>

#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

using Role = FusionRole;

// Bounds an op's compile time and its space of knobs.
constexpr std::size_t kMostGroupNodes = 96;
constexpr double kScalarBytes = 8;
constexpr int kNoGroup = -1;

struct Group {
  std::set<int> members;
  bool is_foreign = false;
  std::optional<int> product;
};

class Partitioner {
 public:
  explicit Partitioner(std::span<const FusionNode> nodes)
      : nodes_(nodes),
        count_(static_cast<int>(nodes.size())),
        escapes_(count_),
        is_constant_(count_),
        floats_(count_),
        reads_(count_),
        readers_(count_),
        group_of_(count_, kNoGroup) {
    find_escapes();
    for (int id = 0; id < count_; ++id) classify(id);
  }

  std::vector<Piece> pieces() {
    for (int id = 0; id < count_; ++id) {
      if (is_derived_from_weights(id)) place(id);
    }
    for (int id = 0; id < count_; ++id) {
      if (!floats_[id] && !is_input(id) && group_of_[id] == kNoGroup) place(id);
    }
    for (auto group = static_cast<int>(groups_.size()) - 1; group >= 0; --group) sink_group(group);
    for (int id = count_ - 1; id >= 0; --id) sink_node(id);
    for (int group = 0; group < groups_.size(); ++group) join_attention(group);

    std::vector<Piece> pieces;
    for (const Group& group : groups_) {
      if (group.members.empty()) continue;
      Piece piece = piece_of(group);
      if (group.is_foreign || !piece.outputs.empty()) pieces.push_back(std::move(piece));
    }
    return pieces;
  }

 private:
  Role role(int id) const { return nodes_[id].role; }
  bool is_input(int id) const { return role(id) == Role::Input || role(id) == Role::Constant; }

  void find_escapes() {
    for (int id = count_ - 1; id >= 0; --id) {
      if (nodes_[id].is_result) escapes_[id] = true;
      for (const int arg : nodes_[id].args) {
        if (arg < 0 || arg >= id) internal_error("node {} reads node {}, which is not before it", id, arg);
        if (role(id) == Role::Foreign || (role(id) == Role::View && escapes_[id])) escapes_[arg] = true;
      }
    }
  }

  // A floating node belongs to no group, and is repeated wherever it is read. Moves of constants float so
  // that `prepare` sees through them.
  void classify(int id) {
    const FusionNode& node = nodes_[id];
    is_constant_[id] = node.role != Role::Input && node.role != Role::Foreign &&
                       std::ranges::all_of(node.args, [&](int arg) { return is_constant_[arg]; });
    for (const int arg : node.args) {
      if (floats_[arg]) {
        reads_[id].insert(reads_[arg].begin(), reads_[arg].end());
      } else {
        reads_[id].insert(arg);
      }
    }
    const bool is_scalar = node.role == Role::Pointwise && node.bytes <= kScalarBytes && reads_[id].empty();
    const bool is_cheap = node.role == Role::Source || is_scalar ||
                          (node.role == Role::Move && is_constant_[id] &&
                           std::ranges::all_of(reads_[id], [&](int read) { return is_input(read); }));
    floats_[id] = node.role == Role::View || (is_cheap && !escapes_[id]);
    if (floats_[id]) return;
    for (const int read : reads_[id]) readers_[read].push_back(id);
  }

  // A product starts an op and takes pointwise work as its epilogue. A reduction cannot share its loops.
  bool may_follow(const Group& group, int id) const {
    if (group.is_foreign || group.members.size() >= kMostGroupNodes) return false;
    if (role(id) == Role::Foreign || role(id) == Role::Product) return false;
    return role(id) != Role::Reduction || !group.product;
  }

  // Such as a batch norm's factors. They are placed first: placed after a product, they would be the latest
  // producer of its epilogue, and draw that away from it.
  bool is_derived_from_weights(int id) const {
    const auto is_ready = [&](int read) { return is_input(read) || group_of_[read] != kNoGroup; };
    return (role(id) == Role::Pointwise || role(id) == Role::Move) && is_constant_[id] && !floats_[id] &&
           !reads_[id].empty() && std::ranges::all_of(reads_[id], is_ready);
  }

  void place(int id) {
    int latest = kNoGroup;
    for (const int read : reads_[id]) latest = std::max(latest, group_of_[read]);
    if (latest == kNoGroup || !may_follow(groups_[latest], id)) {
      latest = static_cast<int>(groups_.size());
      groups_.push_back({.is_foreign = role(id) == Role::Foreign});
      if (role(id) == Role::Product) groups_.back().product = id;
    }
    assign(id, latest);
  }

  void assign(int id, int group) {
    if (group_of_[id] != kNoGroup) groups_[group_of_[id]].members.erase(id);
    groups_[group].members.insert(id);
    group_of_[id] = group;
  }

  // The one other group that reads these nodes of a group, if nothing else needs them.
  std::optional<int> sole_consumer(const std::set<int>& ids) const {
    std::set<int> consumers;
    for (const int id : ids) {
      if (escapes_[id]) return std::nullopt;
      for (const int reader : readers_[id]) {
        if (!ids.contains(reader)) consumers.insert(group_of_[reader]);
      }
    }
    if (consumers.size() != 1 || *consumers.begin() == group_of_[*ids.begin()]) return std::nullopt;
    return *consumers.begin();
  }

  // A product may load an operand many times, so its prologue holds only moves, and what `prepare` does once.
  bool may_precede(const Group& group, const std::set<int>& ids) const {
    if (group.members.size() + ids.size() > kMostGroupNodes) return false;
    const auto has = [&](Role wanted) {
      return std::ranges::any_of(ids, [&](int id) { return role(id) == wanted; });
    };
    if (has(Role::Product) || has(Role::Foreign)) return false;
    if (!group.product) return true;
    if (has(Role::Reduction)) return false;

    std::set<int> seen;
    for (std::vector<int> open{*group.product}; !open.empty();) {
      const int id = open.back();
      open.pop_back();
      if (ids.contains(id) && role(id) != Role::Move && !is_constant_[id]) return false;
      for (const int read : reads_[id]) {
        if ((ids.contains(read) || group.members.contains(read)) && seen.insert(read).second)
          open.push_back(read);
      }
    }
    return true;
  }

  void sink_group(int group) {
    const std::set<int> ids = groups_[group].members;
    const std::optional<int> consumer = sole_consumer(ids);
    if (!consumer || !may_precede(groups_[*consumer], ids)) return;
    for (const int id : ids) assign(id, *consumer);
  }

  bool is_written(int id) const {
    return escapes_[id] ||
           std::ranges::any_of(readers_[id], [&](int reader) { return group_of_[reader] != group_of_[id]; });
  }

  void sink_node(int id) {
    if (group_of_[id] == kNoGroup || (role(id) != Role::Move && role(id) != Role::Pointwise)) return;
    const std::optional<int> consumer = sole_consumer({id});
    if (!consumer || !may_precede(groups_[*consumer], {id})) return;
    double newly_written = 0;
    for (const int read : reads_[id]) {
      if (group_of_[read] == group_of_[id] && !is_written(read)) newly_written += nodes_[read].bytes;
    }
    if (newly_written < nodes_[id].bytes) assign(id, *consumer);
  }

  bool multiplies_activations(const Group& group) const {
    return group.product &&
           std::ranges::none_of(nodes_[*group.product].args, [&](int arg) { return is_constant_[arg]; });
  }

  // Products with a reduction between them and no weight, as in attention, can run a head at a time.
  void join_attention(int first) {
    if (groups_[first].members.empty() || !multiplies_activations(groups_[first])) return;
    const std::optional<int> middle = sole_consumer(groups_[first].members);
    if (!middle || groups_[*middle].product || groups_[*middle].is_foreign) return;
    const std::optional<int> last = sole_consumer(groups_[*middle].members);
    if (!last || !multiplies_activations(groups_[*last])) return;
    std::set<int> ids = groups_[first].members;
    ids.insert(groups_[*middle].members.begin(), groups_[*middle].members.end());
    if (ids.size() + groups_[*last].members.size() > kMostGroupNodes) return;
    for (const int id : ids) assign(id, *last);
  }

  Piece piece_of(const Group& group) const {
    std::set<int> all = group.members;
    for (std::vector<int> open(all.begin(), all.end()); !open.empty() && !group.is_foreign;) {
      const int id = open.back();
      open.pop_back();
      for (const int arg : nodes_[id].args) {
        if (floats_[arg] && all.insert(arg).second) open.push_back(arg);
      }
    }
    Piece piece{.nodes = {all.begin(), all.end()}};
    std::set<int> listed;
    for (const int id : all) {
      for (const int arg : nodes_[id].args) {
        if (!all.contains(arg) && listed.insert(arg).second) piece.inputs.push_back(arg);
      }
      if (!floats_[id] && is_written(id)) piece.outputs.push_back(id);
    }
    return piece;
  }

  std::span<const FusionNode> nodes_;
  int count_;
  std::vector<bool> escapes_;  // a result, or read by a foreign node, perhaps through views
  std::vector<bool> is_constant_;
  std::vector<bool> floats_;
  std::vector<std::set<int>> reads_;  // operands, looking through floating nodes
  std::vector<std::vector<int>> readers_;
  std::vector<int> group_of_;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Piece> partition(std::span<const FusionNode> nodes) { return Partitioner(nodes).pieces(); }

}  // namespace autotune::codegen
