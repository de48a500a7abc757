#include "tuner/recorded/json_records.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "runtime/base/error.h"
#include "tuner/shallow_json.h"

namespace autotune::tuner {
namespace {

using Json = nlohmann::json;

// Strict JSON: one list of the text's top-level values. Lines keep their numbers.
std::string to_strict_list(std::string_view text) {
  std::string out = "[";
  out.reserve(text.size() + 4);
  int depth = 0;
  std::size_t last = 0;  // in `out`, of the last character that is not a blank
  bool ends_in_cache = false;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    const std::string_view rest = text.substr(at);
    std::size_t length = 1;
    if (c == ' ' || c == '\n' || c == '\r' || c == '\t') {
      out += c;
    } else if (c == '/' && (rest.starts_with("//") || rest.starts_with("/*"))) {
      length = rest[1] == '/' ? std::min(rest.find('\n'), rest.size())
                              : std::min(rest.find("*/", 2), rest.size() - 2) + 2;
      for (const char hidden : rest.substr(0, length)) out += hidden == '\n' ? '\n' : ' ';
    } else if (c == '\x1a' || c == '\0') {
      out += ' ';
    } else {
      if (c == '"') {
        while (length < rest.size() && rest[length] != '"') length += rest[length] == '\\' ? 2 : 1;
        out += rest.substr(0, ++length);
        if (depth == 1) ends_in_cache = rest.starts_with("\"cache\"");
      } else if (c == 'N' && rest.starts_with("NaN")) {
        out += "0.0";  // no time is zero, so this reads as a failure
        length = 3;
      } else if (c == 'I' && rest.starts_with("Infinity")) {
        out += "0.000000";
        length = 8;
      } else {
        if ((c == '}' || c == ']') && out[last] == ',') out[last] = ' ';
        if (c == '{' && depth == 0 && out[last] == '}') out += ',';
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        out += c;
      }
      last = out.size() - 1;
    }
    at += length;
  }
  if (depth == 2 && ends_in_cache) {
    if (out[last] == ',') out[last] = ' ';
    out += "}}";
    depth = 0;
  }
  return depth == 0 ? std::move(out) + "]" : out;
}

// Builds the tree as the library would, but hands each record over as it closes, and forgets it.
class RecordStream {
 public:
  using Take = std::function<void(const std::string&, const Json&)>;

  RecordStream(Json& root, const std::string& source_name, const Take& take)
      : root_(root), source_name_(source_name), take_(take) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }

  bool key(std::string& name) {
    if (open_.size() == 2) section_ = name;
    key_ = std::move(name);
    return true;
  }

  bool start_array(std::size_t /*size*/) { return open(Json::array()); }
  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool start_object(std::size_t /*size*/) {
    if (open_.size() == 2 && open_[1]->is_array()) section_.clear();
    const bool is_record =
        (open_.size() == 2 && open_[1]->is_array()) ||
        (open_.size() == 3 && open_[1]->is_object() && (section_ == "cache" || section_ == "results"));
    if (!is_record) return open(Json::object());
    record_ = Json::object();
    open_.push_back(&record_);
    return true;
  }
  bool end_object() {
    if (open_.back() == &record_) take_(section_, record_);
    return end_array();
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    const std::string_view what = error.what();
    bad_input("{}: {:.200}", source_name_, what.substr(what.find("] ") + 2));
  }

 private:
  Json& place(Json value) {
    if (open_.empty()) return root_ = std::move(value);
    if (open_.back()->is_object()) return (*open_.back())[key_] = std::move(value);
    return open_.back()->emplace_back(std::move(value));
  }

  bool add(Json value) {
    place(std::move(value));
    return true;
  }

  bool open(Json container) {
    if (open_.size() > kDeepestNesting)
      bad_input("{} nests deeper than the limit of {}", source_name_, kDeepestNesting);
    open_.push_back(&place(std::move(container)));
    return true;
  }

  Json& root_;
  const std::string& source_name_;
  const Take& take_;
  std::vector<Json*> open_;
  Json record_;
  std::string key_;
  std::string section_;
};

}  // namespace

Json stream_json_records(std::string_view text, const std::string& source_name,
                         const RecordStream::Take& take) {
  Json root;
  RecordStream stream(root, source_name, take);
  Json::sax_parse(to_strict_list(text), &stream);
  return root;
}

}  // namespace autotune::tuner
