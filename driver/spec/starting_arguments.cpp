#include "driver/spec/starting_arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "driver/expression/expression.h"
#include "driver/spec/bound_kernel.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using Json = nlohmann::ordered_json;

bool contains_any(const std::string& name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return ascii_lower(name).find(part) != std::string::npos; });
}

bool has_extents(const Variable& tensor) {
  return !tensor.type.extents.empty() && std::ranges::count(tensor.type.extents, "") == 0;
}

class ArgumentDrafter {
 public:
  ArgumentDrafter(const DraftedKernel& kernel, Json& spec) : kernel_(kernel), spec_(spec) {}

  void draft() {
    find_sizes();
    if (kernel_.launches) add_launch();
    Json arguments = Json::object();
    for (const Variable& tensor : kernel_.tensors) arguments[tensor.name] = tensor_entry(tensor);
    for (const Variable& number : kernel_.numbers) {
      const bool is_member = size_name(number) != number.name;
      arguments[number.name] = is_member ? Json(size_name(number)) : value_of(number);
      if (is_member) spec_["constants"][size_name(number)] = value_of(number);
    }
    spec_["args"] = std::move(arguments);
    for (const std::string& name : kernel_.runtime) leave_to_caller(name);
  }

 private:
  // An expression cannot name a struct's member, so a constant stands for it.
  static std::string size_name(const Variable& number) {
    std::string name = number.name;
    std::ranges::replace(name, '.', '_');
    return name;
  }

  static bool counts_turns(const Variable& number) {
    return contains_any(number.name, {"steps", "iter", "sweeps"});
  }

  bool mentions(const std::string& pattern) const {
    return std::regex_search(kernel_.text, std::regex(pattern));
  }

  // Nothing says which size goes with which pointer, so each gets room for their product. A lone size that
  // multiplies an index may be a square's.
  void find_sizes() {
    for (const Variable& number : kernel_.numbers) {
      if (is_whole_number(number.type) && !counts_turns(number) &&
          std::ranges::count(sizes_, size_name(number)) == 0)
        sizes_.push_back(size_name(number));
    }
    std::vector<std::string> factors = sizes_;
    if (sizes_.size() == 1 &&
        mentions(
            fmt::format(R"([\w)] ?\* ?{0} ?\+|\+ ?{0} ?\* ?[\w(]|\[{0} ?\* ?[\w(]|\[{0}\] ?\[)", sizes_[0])))
      factors.push_back(sizes_[0]);
    size_ = 1 << std::clamp<int>(18 / std::max<std::size_t>(factors.size(), 1), 1, 12);
    if (factors.size() > sizes_.size()) size_ /= 2;
    room_ = factors.empty() ? Json(size_) : Json(fmt::format("{}", fmt::join(factors, " * ")));
    for (const Variable& tensor : kernel_.tensors) {
      for (const std::string& extent : tensor.type.extents) {
        // Short axes are rarely what a size counts.
        if (const int fixed = parse_number<int>(extent).value_or(0); fixed > 4)
          least_extent_ = std::min(least_extent_, fixed);
      }
      // The work on an array of open sizes may have one more loop than it has axes.
      const auto open = std::ranges::count_if(
          tensor.type.extents, [](const std::string& extent) { return !parse_number<int>(extent); });
      if (open > 1) size_ = std::min(size_, 1 << std::max<int>(21 / (open + 1), 1));
    }
  }

  Json value_of(const Variable& number) const {
    constexpr int kTurns = 4, kLargestByte = 64;
    if (number.type.element == "bool") return true;
    if (!is_whole_number(number.type)) return 1.5;
    if (counts_turns(number)) return kTurns;
    if (std::ranges::all_of(kernel_.tensors, has_extents)) {
      if (const auto passed = parse_number<std::int64_t>(number.passed_value)) return *passed;
    }
    return std::min({size_, least_extent_, number.type.element.ends_with('8') ? kLargestByte : INT_MAX});
  }

  Json tensor_entry(const Variable& tensor) const {
    const CType& type = tensor.type;
    if (type.is_local) return {{"shape", Json::array({threads_in_block_})}};
    if (type.is_group()) return {{"runtime", true}};
    Json entry = {{"shape", Json::array()}};
    int known_lanes = 1;
    for (const std::string& extent : type.extents) {
      const std::optional<int> fixed = parse_number<int>(extent);
      if (fixed && !entry["shape"].empty()) known_lanes *= *fixed;
      entry["shape"].push_back(fixed ? Json(*fixed) : extent.empty() ? room_ : Json(extent));
    }
    if (type.extents.empty()) entry["shape"].push_back(room_);
    if (type.element.empty()) entry["dtype"] = "f32";
    // Without a dtype, what the pointer points to would be added to the shape.
    if (known_lanes > 1 && type.lanes % known_lanes == 0 && !type.element.empty()) {
      entry["dtype"] = dtype_name(*dtype_of_element(type.element));
      if (type.lanes > known_lanes) entry["shape"].push_back(type.lanes / known_lanes);
    }
    return entry;
  }

  void leave_to_caller(const std::string& name) {
    const auto number = std::ranges::find(kernel_.numbers, name, &Variable::name);
    if (number == kernel_.numbers.end())
      bad_input("--runtime names {}, which is no number of the kernel's", quote_name(name));
    Json& arguments = spec_["args"];
    if (!is_whole_number(number->type)) {
      arguments[name] = {{"value", arguments[name]}, {"runtime", true}};
      return;
    }
    if (size_name(*number) == name) arguments.erase(name);
    spec_["symbols"][size_name(*number)] = {{"min", 1}, {"max", value_of(*number)}};
    if (spec_.contains("constants")) spec_["constants"].erase(size_name(*number));
  }

  // The kernel's own words for its block, where it has any.
  std::vector<std::string> block_of(std::size_t axes) {
    static const std::regex kRequired(R"(reqd_work_group_size\s*\(\s*(\w+)\s*,\s*(\w+)\s*,\s*(\w+)\s*\))");
    Json& knobs = spec_["knobs"];
    std::smatch required;
    if (std::regex_search(kernel_.text, required, kRequired)) {
      std::vector<std::string> block(required.begin() + 1, required.begin() + 1 + static_cast<int>(axes));
      const auto is_known = [&](const std::string& word) {
        return knobs.contains(word) || parse_number<int>(word);
      };
      if (std::ranges::all_of(block, is_known)) return block;
    }
    std::string own;
    for (const auto& [name, values] : knobs.items()) {
      if (own.empty() && is_block_size(name)) own = name;
    }
    if (axes == 1 && own.empty()) knobs[own = "block_size_x"] = {128, 64, 256, 512};
    if (axes == 1) return {own};
    if (!own.empty() && !ascii_lower(own).ends_with("_x")) return {own, own};
    if (own.empty()) knobs[own = "block_size_x"] = {16, 8, 32};
    const std::string down = own.substr(0, own.size() - 1) + (own.back() == 'X' ? 'Y' : 'y');
    if (!knobs.contains(down)) knobs[down] = {4, 1, 8};
    return {own, down};
  }

  void add_launch() {
    const bool is_plane = mentions(R"((blockIdx|threadIdx)\.y|get_(global|group|local)_id ?\( ?1)");
    std::vector<std::string> extents = {sizes_.empty() ? std::to_string(size_)
                                                       : fmt::format("{}", fmt::join(sizes_, " * "))};
    if (is_plane && sizes_.empty()) extents = {"64", "64"};
    if (is_plane && !sizes_.empty())
      extents = {sizes_[0], sizes_[std::min<std::size_t>(1, sizes_.size() - 1)]};
    const std::vector<std::string> block = block_of(extents.size());
    spec_["grid"] = Json::array();
    for (std::size_t axis = 0; axis < block.size(); ++axis)
      spec_["grid"].push_back(fmt::format("({0} + {1} - 1) // {1}", extents[axis], block[axis]));
    spec_["block"] = block;
    threads_in_block_ = fmt::format("{}", fmt::join(block, " * "));
  }

  const DraftedKernel& kernel_;
  Json& spec_;
  std::vector<std::string> sizes_;
  int size_ = 0;
  int least_extent_ = INT_MAX;
  Json room_;
  std::string threads_in_block_;
};

}  // namespace

bool is_whole_number(const CType& type) {
  return type.form == CType::Form::Number && (type.element[0] == 'i' || type.element[0] == 'u');
}

bool is_block_size(const std::string& name) {
  const std::string lower = ascii_lower(name);
  return contains_any(name, {"block", "threads", "group_size", "wg_size", "local_size"}) &&
         !lower.ends_with("_y") && !lower.ends_with("_z") && !contains_any(name, {"per_thread"});
}

void draft_arguments(const DraftedKernel& kernel, Json& spec) { ArgumentDrafter(kernel, spec).draft(); }

}  // namespace autotune::driver
