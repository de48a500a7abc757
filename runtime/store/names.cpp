#include "runtime/store/names.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/layout.h"
#include "runtime/system/folder_lock.h"

namespace autotune::names {
namespace {

using Force = Naming::Force;

// A script that tunes from a new temporary folder each time must not slow its name down.
constexpr int kMostClaimsThatAgree = 16;

bool agree(const NamedOp& a, const NamedOp& b) { return a.id == b.id && a.signature == b.signature; }

bool is_same_file(const Naming& a, const Naming& b) {
  return (!a.file_id.empty() && a.file_id == b.file_id) ||
         (!a.id_from_store.empty() && a.id_from_store == b.id_from_store);
}

std::string claim_file(const NamedOp& op) {
  if (op.naming.force == Force::Weak) return Hasher().add(op.id).add(op.name).hex();
  return op.naming.file_id.empty() ? hash_text(op.name) : op.naming.file_id;
}

class Label {
 public:
  Label(const std::string& root, const std::string& hash) : hash_(hash), folder_(root + "/names/" + hash) {
    constexpr int kAttempts = 8;
    for (int attempt = 1; !read() && attempt < kAttempts; ++attempt) {
    }
  }

  const std::string& folder() const { return folder_; }
  bool is_damaged() const { return !damaged_.empty(); }

  bool is_name_of(const NamedOp& op) const { return hash_text(op.name) == hash_; }
  bool is_file_of(const NamedOp& op) const { return std::ranges::count(op.naming.file_labels, hash_) > 0; }

  std::vector<NamedOp> standing() const {
    std::vector<NamedOp> ops = claims_;
    std::erase_if(ops, [&](const NamedOp& op) { return is_replaced(op); });
    std::ranges::stable_sort(ops, {}, [](const NamedOp& op) { return op.naming.time; });
    return ops;
  }

  // A claim that has been through another store has lost its way from this one.
  NamedOp with_known_way(NamedOp op) const {
    const auto own = std::ranges::find(claims_, claim_file(op), claim_file);
    if (own != claims_.end() && op.naming.id_from_store.empty())
      op.naming.id_from_store = own->naming.id_from_store;
    return op;
  }

  // Whether claiming would change nothing but the time.
  bool is_settled(NamedOp op) const {
    if (is_damaged()) return false;
    if (op.naming.force == Force::Weak && is_replaced(op)) return true;
    const auto own = std::ranges::find(claims_, claim_file(op), claim_file);
    if (own == claims_.end() || is_replaced(*own)) return false;
    if (std::ranges::any_of(claims_, [&](const NamedOp& one) { return &one != &*own && replaces(op, one); }))
      return false;
    op.naming.time = own->naming.time;
    return layout::name_file_text(op) == layout::name_file_text(*own);
  }

  void add(NamedOp op, std::int64_t overrules_after, Access access) {
    for (const NamedOp& other : claims_) {
      if (other.naming.time > overrules_after)
        op.naming.time = std::max(op.naming.time, other.naming.time + 1);
    }
    const std::string file = claim_file(op);
    if (!is_replaced(op)) {
      publish_file(folder_ + "/" + file, layout::name_file_text(op), access);
      std::erase(damaged_, file);
      std::erase_if(claims_, [&](const NamedOp& other) { return claim_file(other) == file; });
      claims_.push_back(op);
    }
    std::vector<std::string> unwanted = damaged_;
    std::ranges::sort(claims_, std::greater(), [](const NamedOp& one) { return one.naming.time; });
    for (int agreeing = 0; const NamedOp& other : claims_) {
      const bool is_spare = agree(other, op) && other.name == op.name && ++agreeing > kMostClaimsThatAgree;
      if (is_spare || is_replaced(other)) unwanted.push_back(claim_file(other));
    }
    for (const std::string& name : unwanted) unlink((folder_ + "/" + name).c_str());
  }

 private:
  // False if a file went meanwhile: the one that replaced it may not have been listed.
  bool read() {
    claims_.clear();
    damaged_.clear();
    for (const std::string& name : list_folder(folder_)) {
      if (!is_hash(name)) continue;
      const std::optional<std::string> text = try_read_file(folder_ + "/" + name);
      if (!text && errno == ENOENT) return false;
      if (auto op = layout::parse_name_file(text.value_or("")); op && claim_file(*op) == name) {
        claims_.push_back(std::move(*op));
      } else {
        damaged_.push_back(name);
      }
    }
    return true;
  }

  bool replaces(const NamedOp& later, const NamedOp& earlier) const {
    const Naming &ours = later.naming, &theirs = earlier.naming;
    if (ours.force == Force::Weak) return false;
    if (theirs.force == Force::Weak) return true;
    if (ours.time <= theirs.time) return false;
    if (is_same_file(ours, theirs) || (ours.force == Force::Sole && is_name_of(later))) return true;
    if (later.name != earlier.name || (is_file_of(earlier) && !is_name_of(earlier))) return false;
    // With no file to go by, an op is taken for a new version of whatever had its name.
    return ours.force == Force::Sole || theirs.file_id.empty() ||
           (ours.file_id.empty() && !agree(later, earlier));
  }

  bool is_replaced(const NamedOp& op) const {
    return std::ranges::any_of(claims_, [&](const NamedOp& other) { return replaces(other, op); });
  }

  std::string hash_;
  std::string folder_;
  std::vector<NamedOp> claims_;
  std::vector<std::string> damaged_;
};

[[noreturn]] void refuse_shared_label(std::string_view label, const std::vector<NamedOp>& ops) {
  std::string listed;
  for (const NamedOp& op : ops)
    listed +=
        fmt::format("\n  {}  {}{}{}", op.id, op.name, op.naming.file.empty() ? "" : " from ", op.naming.file);
  const auto has = [&](const auto& test) { return std::ranges::any_of(ops, test); };
  bad_input(
      "several ops are called '{0}':{1}\ngive one's id{2}{3}; or let one have the name, with "
      "`autotune tune FILE --graph-name '{0}'`",
      label, listed,
      has([&](const NamedOp& op) { return op.name != ops.front().name; }) ? ", or its name as listed" : "",
      has([](const NamedOp& op) { return !op.naming.file_labels.empty(); })
          ? ", or a model's file name, as FOLDER/FILE where that is shared too"
          : "");
}

}  // namespace

std::optional<NamedOp> find(const std::string& root, std::string_view text) {
  const Label label(root, hash_text(text));
  // The claim that cannot be read may be the one that is meant.
  if (label.is_damaged()) return std::nullopt;
  std::vector<NamedOp> ops = label.standing();
  // An op whose name is this has no other spelling, and one whose identifier is this has.
  if (std::ranges::any_of(ops, [&](const NamedOp& op) { return label.is_name_of(op); }))
    std::erase_if(ops, [&](const NamedOp& op) { return !label.is_name_of(op) && !label.is_file_of(op); });
  if (ops.empty()) return std::nullopt;
  if (!std::ranges::all_of(ops, [&](const NamedOp& op) { return agree(op, ops.front()); }))
    refuse_shared_label(text, ops);
  return std::move(ops.back());
}

std::vector<std::string> labels_of(const NamedOp& op, std::string_view alias) {
  std::vector<std::string> labels = op.naming.file_labels;
  for (const std::string_view text : {std::string_view(op.name), alias}) {
    if (!text.empty() && std::ranges::count(labels, hash_text(text)) == 0) labels.push_back(hash_text(text));
  }
  return labels;
}

std::vector<NamedOp> claims_to(const std::string& root, const std::string& label) {
  return Label(root, label).standing();
}

void claim(const std::string& root, const std::string& label, NamedOp op, std::int64_t overrules_after,
           Access access) {
  const Label before(root, label);
  op = before.with_known_way(std::move(op));
  if (before.is_settled(op)) return;
  make_folders(before.folder(), access);
  const FolderLock only_writer(before.folder());
  Label(root, label).add(std::move(op), overrules_after, access);
}

}  // namespace autotune::names
