#include "driver/spec/starting_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <regex>

#include "codegen/graph/names.h"
#include "driver/spec/inspector.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using Json = nlohmann::ordered_json;
using Form = CType::Form;

constexpr int kMostPasses = 4;
constexpr std::string_view kSizeNames[] = {"n",     "m",    "k",    "size",    "len",   "length", "count",
                                           "total", "rows", "cols", "columns", "width", "height", "depth"};

bool is_whole_number(const CType& type) {
  return type.form == Form::Number && (type.element[0] == 'i' || type.element[0] == 'u');
}

bool is_reference_name(const std::string& name) {
  const std::string lower = ascii_lower(name);
  return lower.find("reference") != std::string::npos || lower.ends_with("_ref") ||
         lower.starts_with("ref_") || lower.ends_with("_naive");
}

Json values_around(std::int64_t value) {
  if (value == 0) return {0, 1};
  return value % 2 == 0 && value > 2 ? Json{value, value / 2, value * 2} : Json{value, value * 2, value * 4};
}

// A macro that an #ifndef gives a number is there to be set from outside; so is one that is only tested.
Json knobs_in_directives(const SourceFiles& files) {
  static const std::regex kDirective(R"(^\s*#\s*(ifndef|define|if|elif)\b\s*(\w*)\s*(\d{1,9}\b)?)");
  static const std::regex kTested(R"(\b([A-Za-z]\w*)\s*(?:==|!=|>=?|<=?)\s*(\d{1,9})\b)");
  Json knobs = Json::object();
  std::set<std::string> defined;
  std::map<std::string, std::set<std::int64_t>> tested;
  for (const auto& [path, text] : files.texts) {
    std::string guarded;
    for (std::size_t at = 0; at < text.size(); at = std::min(text.find('\n', at), text.size()) + 1) {
      const std::string line = text.substr(at, std::min<std::size_t>(text.find('\n', at) - at, 200));
      std::smatch found;
      if (!std::regex_search(line, found, kDirective)) continue;
      const bool is_default = found[1] == "define" && found[2] == guarded && found[3].matched;
      if (is_default) knobs[guarded] = values_around(std::stoll(found[3]));
      if (found[1] == "define") defined.insert(found[2]);
      guarded = found[1] == "ifndef" ? found[2].str() : "";
      for (std::sregex_iterator test(line.begin(), line.end(), kTested), end;
           found[1].str().ends_with("if") && test != end; ++test)
        tested[(*test)[1]].insert({0, std::stoll((*test)[2])});
    }
  }
  for (const auto& [name, values] : tested) {
    if (!defined.contains(name)) knobs[name] = values;
  }
  return knobs;
}

class SpecDrafter {
 public:
  SpecDrafter(const std::string& source, const StartingSpecOptions& options, const Settings& settings)
      : given_path_(source),
        path_(join_path(working_folder(), source)),
        options_(options),
        settings_(settings) {
    std::vector<std::string> folders;
    for (const std::string& flag : join_flag_values(settings.compile_options)) {
      if (flag.starts_with("-I")) folders.push_back(join_path(working_folder(), flag.substr(2)));
      flags_.push_back(flag.starts_with("-I") ? "-I" + spelt(folders.back()) : flag);
    }
    FileGatherer gatherer(folders, {parent_folder(path_)});
    gatherer.add_source(path_);
    files_ = gatherer.files();
    source_ = gatherer.relative(path_);
    is_cuda_ = source.ends_with(".cu") || scan_source(files_.texts.at(source_)).uses.contains("__global__");
  }

  Json draft() {
    inspect();
    const FunctionDeclaration entry = choose_entry();
    spec_ = {{"name", entry.name.substr(0, entry.name.find('<'))},
             {"kernel", {{"source", spelt(path_)}, {"entry", entry.name}}}};
    if (!flags_.empty()) spec_["kernel"]["options"] = flags_;
    std::vector<Variable> numbers, tensors;
    for (std::size_t i = 0; i < entry.parameters.size(); ++i) {
      Variable parameter = entry.parameters[i];
      const CType& type = parameter.type;
      if (parameter.name.empty()) parameter.name = fmt::format("arg{}", i);
      if (type.form == Form::Context) continue;
      if (is_tiling(type)) {
        add_tiling(type, numbers);
      } else {
        (type.form == Form::Number ? numbers : tensors).push_back(std::move(parameter));
      }
    }
    spec_["knobs"] = knobs_;
    spec_["constraints"] = Json::array();
    const std::string count = add_arguments(numbers, tensors);
    if (is_cuda_) add_launch(count);
    for (const FunctionDeclaration& function : found_.functions) {
      if (function.name != entry.name && is_reference_name(function.name) && !function.is_kernel &&
          has_tensors_of(function, entry))
        spec_["reference"] = {{"entry", function.name}};
    }
    return std::move(spec_);
  }

 private:
  std::string spelt(const std::string& path) const {
    if (options_.folder.empty() && given_path_.starts_with('/')) return path;
    return std::filesystem::path(path).lexically_relative(join_path(working_folder(), options_.folder));
  }

  // What is undeclared must be a knob. Once it has a value, Clang can see further.
  void inspect() {
    Inspector inspector(files_, is_cuda_, flags_, settings_.cancelled);
    knobs_ = knobs_in_directives(files_);
    for (int pass = 0; pass < kMostPasses; ++pass) {
      tuner::Config macros;
      for (const auto& [name, values] : knobs_.items()) macros[name] = values[0].get<std::int64_t>();
      found_ = inspector.ask({{source_},
                              is_cuda_ ? Dialect::CudaHost : Dialect::Cpp,
                              macros,
                              std::vector(options_.entry.empty() ? 0 : 1, options_.entry)});
      const std::size_t known = knobs_.size();
      for (const std::string& name : found_.undeclared_names) {
        if (codegen::is_symbol_name(name))
          knobs_[name] = is_block_size(name) ? Json{64, 128, 256} : Json{1, 2, 4};
      }
      if (knobs_.size() == known) break;
    }
    if (!found_.errors.empty()) settings_.note(fmt::format("{} has errors:\n{}", given_path_, found_.errors));
  }

  static bool is_block_size(const std::string& name) {
    const std::string lower = ascii_lower(name);
    return (lower.find("block") != std::string::npos || lower.find("threads") != std::string::npos) &&
           !lower.ends_with("_y") && !lower.ends_with("_z") && lower.find("per_thread") == std::string::npos;
  }

  FunctionDeclaration choose_entry() {
    if (!options_.entry.empty() && !found_.asked[0].name.empty()) {
      found_.asked[0].name = options_.entry;
      return found_.asked[0];
    }
    std::vector<FunctionDeclaration> left = found_.functions;
    const auto writes = [&](const Variable& parameter) {
      return parameter.type.form == Form::Pointer && !parameter.type.is_const && !is_tiling(parameter.type);
    };
    std::erase_if(left, [&](const FunctionDeclaration& function) {
      return function.name == "main" || function.is_kernel != is_cuda_ ||
             std::ranges::none_of(function.parameters, writes);
    });
    const auto prefer = [&](auto is_better) {
      if (std::ranges::any_of(left, is_better)) std::erase_if(left, std::not_fn(is_better));
    };
    std::vector<std::string> names;
    std::ranges::transform(left, std::back_inserter(names), &FunctionDeclaration::name);
    if (!options_.entry.empty())
      bad_input("{} has no function {}; its kernels are: {}", given_path_, quote_name(options_.entry),
                fmt::join(names, ", "));
    prefer([](const FunctionDeclaration& function) { return !function.is_template; });
    prefer([](const FunctionDeclaration& function) { return !is_reference_name(function.name); });
    prefer([](const FunctionDeclaration& function) { return function.is_external; });
    prefer([&](const FunctionDeclaration& function) {
      return function.name == std::filesystem::path(path_).stem();
    });
    if (left.empty())
      bad_input("{} has no {}function that writes through a pointer", given_path_,
                is_cuda_ ? "__global__ " : "");
    if (left.size() > 1)
      bad_input("{} has several kernels; choose one with --entry: {}", given_path_, fmt::join(names, ", "));
    if (left[0].is_template)
      bad_input("{0} is a template; name it with its arguments, as in --entry '{0}<float>'", left[0].name);
    return left[0];
  }

  // A struct that comes by value or by reference, or by a pointer while its name says so.
  static bool is_tiling(const CType& type) {
    const std::string lower = ascii_lower(type.record);
    return !type.record_file.empty() &&
           (type.form == Form::Struct || type.is_reference || lower.find("til") != std::string::npos ||
            lower.find("param") != std::string::npos || lower.find("config") != std::string::npos);
  }

  static bool has_tensors_of(const FunctionDeclaration& function, const FunctionDeclaration& entry) {
    const auto count = [](const FunctionDeclaration& some) {
      return std::ranges::count_if(some.parameters, [](const Variable& parameter) {
        return !is_tiling(parameter.type) && parameter.type.form != Form::Context;
      });
    };
    return count(function) == count(entry);
  }

  void add_tiling(const CType& type, std::vector<Variable>& numbers) {
    std::string root = path_;
    for (const auto& part [[maybe_unused]] : std::filesystem::path(source_)) root = parent_folder(root);
    spec_["tiling"] = {{"header", spelt(join_path(root, type.record_file))}, {"struct", type.record}};
    const auto record = std::ranges::find(found_.records, type.record, &RecordDeclaration::name);
    if (record == found_.records.end()) return;
    std::map<std::string, int> uses;
    for (const auto& [path, text] : files_.texts) {
      for (const auto& [name, count] : scan_source(text).uses) uses[name] += count;
    }
    for (const Variable& field : record->members) {
      if (field.type.form != Form::Number || uses[field.name] < 2) continue;
      if (is_whole_number(field.type) && std::ranges::count(kSizeNames, ascii_lower(field.name)) == 0) {
        knobs_[field.name] = {16, 8, 32};
      } else if (std::ranges::count(numbers, field.name, &Variable::name) == 0) {
        numbers.push_back(field);
      }
    }
  }

  // Nothing says which size goes with which tensor, so each gets room for their product. Returns that.
  std::string add_arguments(const std::vector<Variable>& numbers, const std::vector<Variable>& tensors) {
    std::vector<std::string> sizes;
    for (const Variable& number : numbers) {
      if (is_whole_number(number.type) && std::ranges::count(sizes, number.name) == 0)
        sizes.push_back(number.name);
    }
    const int size = 1 << std::clamp<int>(18 / std::max<std::size_t>(sizes.size(), 1), 1, 12);
    std::string count = sizes.empty() ? std::to_string(size) : fmt::format("{}", fmt::join(sizes, " * "));
    Json& arguments = spec_["args"] = Json::object();
    for (const Variable& tensor : tensors) {
      arguments[tensor.name] = {{"shape", Json::array({sizes.empty() ? Json(size) : Json(count)})}};
      if (tensor.type.element.empty()) arguments[tensor.name]["dtype"] = "f32";
    }
    for (const Variable& number : numbers) {
      const bool is_narrow = number.type.element.ends_with('8');
      arguments[number.name] = number.type.element == "bool"   ? Json(true)
                               : !is_whole_number(number.type) ? Json(1.5)
                                                               : Json(is_narrow ? std::min(size, 64) : size);
    }
    return count;
  }

  void add_launch(const std::string& count) {
    Json& knobs = spec_["knobs"];
    std::string block;
    for (const auto& [name, values] : knobs.items()) {
      if (block.empty() && is_block_size(name)) block = name;
    }
    if (block.empty()) knobs[block = "BLOCK_THREADS"] = {128, 64, 256, 512};
    spec_["grid"] = Json::array({fmt::format("({0} + {1} - 1) // {1}", count, block)});
    spec_["block"] = Json::array({block});
  }

  const std::string& given_path_;
  const std::string path_;
  const StartingSpecOptions& options_;
  const Settings& settings_;
  std::vector<std::string> flags_;
  SourceFiles files_;
  std::string source_;  // among the files
  bool is_cuda_ = false;
  Inspection found_;
  Json knobs_, spec_;
};

}  // namespace

Json starting_spec(const std::string& source, const StartingSpecOptions& options, const Settings& settings) {
  return SpecDrafter(source, options, settings).draft();
}

}  // namespace autotune::driver
