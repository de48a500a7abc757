#include "runtime/text/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_set>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/text/encoding.h"
#include "runtime/text/words.h"

namespace autotune {
namespace {

using Event = nlohmann::json::parse_event_t;

// Rewrites tolerant JSON as strict JSON, and keeps the way back to the user's lines and columns.
class StrictText {
 public:
  enum class Form { Document, Log };

  StrictText(std::string_view text, std::string_view source, Form form)
      : text_(text), source_(source), is_log_(form == Form::Log) {
    strict_.reserve(text_.size() + 4);
    if (is_log_) insert("[", 0);
    for (std::size_t at = 0; at < text_.size();) at = copy_token(at);
    if (last_token_ == std::string::npos) bad_input("{}: the file is empty", source_);
    if (!is_log_) return;
    // An interrupted Kernel Tuner leaves its cache open.
    if (open_keys_.size() == 2 && section_ == "cache") {
      copy_closer('}');
      copy_closer('}');
    }
    if (open_keys_.empty()) strict_ += ']';
  }

  template <typename Json>
  Json parse(const typename Json::parser_callback_t& on_event = nullptr) const {
    try {
      return Json::parse(strict_, on_event);
    } catch (const nlohmann::json::parse_error& error) {
      report(error.byte, error.what());
    } catch (const nlohmann::json::out_of_range& error) {
      // It gives no place, but ends with the number in quotes.
      const std::vector<std::string> parts = split_words(error.what(), "'");
      report(strict_.find(parts.back()) + 1, error.what());
    }
  }

 private:
  static constexpr std::size_t kMostKeys = 4096;

  static std::string cause_in(std::string message) {
    const std::size_t detail = message.find(" - ");
    message.erase(0, detail != std::string::npos ? detail + 3 : message.find("] ") + 2);
    message.resize(std::min(message.size(), message.find("; last read")));
    if (message.find("UTF-8") != std::string::npos) return message + "; save the file as UTF-8";
    if (!message.starts_with("invalid literal")) return message;
    return "unexpected text; strings and keys go in double quotes, and the other words are true, false and "
           "null";
  }

  [[noreturn]] void report(std::size_t read, const std::string& message) const {
    std::size_t at = read - 1;
    for (const auto& [strict_end, text_end] : rewrites_) {
      if (strict_end <= read - 1) at = text_end + (read - 1 - strict_end);
    }
    fail_at(at, cause_in(message).substr(0, 200));
  }

  [[noreturn]] void fail_at(std::size_t at, const std::string& cause) const {
    std::size_t line = 1, column = 1;
    for (std::size_t i = 0; i < std::min(at, text_.size()); ++i) {
      if (text_[i] == '\n' || (text_[i] == '\r' && !text_.substr(i).starts_with("\r\n"))) {
        ++line;
        column = 1;
      } else if ((text_[i] & 0xc0) != 0x80) {
        ++column;
      }
    }
    bad_input("{}: broken JSON at line {}, column {}: {}", source_, line, column, cause);
  }

  std::size_t blank(std::size_t begin, std::size_t end) {
    end = std::min(end, text_.size());
    strict_.append(end - begin, ' ');
    return end;
  }

  // The user's text goes on at `resume`.
  std::size_t insert(std::string_view replacement, std::size_t resume) {
    strict_ += replacement;
    rewrites_.emplace_back(strict_.size(), resume);
    return resume;
  }

  char previous() const { return last_token_ == std::string::npos ? '\0' : strict_[last_token_]; }

  void copy_closer(char closer) {
    if (previous() == ',' && comma_follows_value_) strict_[last_token_] = ' ';
    if (!open_keys_.empty()) open_keys_.pop_back();
    last_token_ = strict_.size();
    strict_ += closer;
  }

  std::size_t copy_token(std::size_t at) {
    const std::string_view rest = text_.substr(at);
    const char first = rest[0];
    // The last is the end-of-file mark of DOS tools.
    if (first == ' ' || first == '\t' || first == '\n' || first == '\r' || first == '\x1a')
      return blank(at, at + 1);
    if (first == 0 && is_log_) return blank(at, at + 1);  // as a crash leaves at a file's end
    if (first == 0) fail_at(at, "a zero byte; this is not a text file");
    if (rest.starts_with("\xc2\xa0")) return blank(at, at + 2);  // a no-break space, as pasted from a page
    if (rest.starts_with("\xef\xbb\xbf")) return blank(at, at + 3);  // a second byte order mark
    if (rest.starts_with("//") || first == '#') return blank(at, text_.find_first_of("\r\n", at));
    if (rest.starts_with("/*")) {
      const std::size_t end = text_.find("*/", at + 2);
      if (end == std::string::npos) fail_at(at, "the comment is never closed");
      return blank(at, end + 2);
    }
    if (first == ']' || first == '}') {
      copy_closer(first);
      return at + 1;
    }
    if (first == '[' || first == '{') {
      if (open_keys_.size() == kMaxNesting)
        fail_at(at, fmt::format("nesting past the limit of {}", kMaxNesting));
      if (is_log_ && open_keys_.empty() && previous() == '}') insert(",", at);
      open_keys_.emplace_back();
    } else if (first == ',') {
      comma_follows_value_ = previous() != '[' && previous() != '{' && previous() != ',';
    } else if (first == ':' && previous() == '"' && !open_keys_.empty()) {
      note_key();
    }
    last_token_ = strict_.size();
    if (first == '"') return copy_string(at);
    constexpr std::pair<std::string_view, std::string_view> kNonFinite[] = {
        {"NaN", "\"nan\""}, {"Infinity", "\"inf\""}, {"-Infinity", "\"-inf\""}};
    for (const auto& [word, replacement] : kNonFinite) {
      if (rest.starts_with(word)) return insert(replacement, at + word.size());
    }
    strict_ += first;
    return at + 1;
  }

  std::size_t copy_string(std::size_t at) {
    std::size_t end = at + 1;
    while (end < text_.size() && text_[end] != '"' && text_[end] != '\n') end += text_[end] == '\\' ? 2 : 1;
    if (end >= text_.size() || text_[end] != '"') fail_at(at, "the string is never closed");
    last_string_ = text_.substr(at + 1, end - at - 1);
    strict_.append(text_, at, end + 1 - at);
    return end + 1;
  }

  void note_key() {
    if (open_keys_.size() == 1) section_ = last_string_;
    if (is_log_ || last_string_.data() == nullptr) return;  // a cache has a key for each trial
    const std::size_t at = last_string_.data() - text_.data() - 1;
    auto& keys = open_keys_.back();
    if (!keys.insert(last_string_).second)
      fail_at(at, fmt::format("the key {} is repeated", quote_name(last_string_)));
    if (keys.size() > kMostKeys) fail_at(at, fmt::format("more keys than the limit of {}", kMostKeys));
  }

  std::string_view text_;
  std::string_view source_;
  bool is_log_;
  std::string strict_;
  std::vector<std::pair<std::size_t, std::size_t>> rewrites_;  // where each ends, in strict_ and in text_
  std::vector<std::unordered_set<std::string_view>> open_keys_;
  std::size_t last_token_ = std::string::npos;  // in strict_
  std::string_view last_string_;
  std::string_view section_;  // the latest key of a document
  bool comma_follows_value_ = false;
};

}  // namespace

nlohmann::ordered_json parse_json_text(std::string_view bytes, std::string_view source_name) {
  if (bytes.size() > kMaxTextBytes)
    bad_input("{}: the file is larger than the limit of {} MiB", source_name, kMaxTextBytes >> 20);
  const std::string text = to_utf8(std::string(bytes), source_name);
  return StrictText(text, source_name, StrictText::Form::Document).parse<nlohmann::ordered_json>();
}

nlohmann::json stream_json_records(std::string_view text, std::string_view source_name,
                                   const TakeRecord& take) {
  // The list of documents is at depth 0.
  std::string section;
  int record_depth = -1;
  const auto on_event = [&](int depth, Event event, const nlohmann::json& parsed) {
    if (depth == 1 && event == Event::array_start) {
      section.clear();
      record_depth = 2;
    } else if (depth == 1) {
      record_depth = -1;
    } else if (depth == 2 && event == Event::key) {
      section = parsed.get<std::string>();
      record_depth = section == "cache" || section == "results" || section == "Results" ? 3 : -1;
    }
    if (event != Event::object_end || depth != record_depth) return true;
    take(section, parsed);
    return false;
  };
  return StrictText(text, source_name, StrictText::Form::Log).parse<nlohmann::json>(on_event);
}

std::optional<nlohmann::json> parse_shallow_json(std::string_view text) {
  const auto limit_depth = [](int depth, Event /*event*/, const nlohmann::json& /*parsed*/) {
    if (depth > kMaxNesting) bad_input("a value nests deeper than the limit of {}", kMaxNesting);
    return true;
  };
  nlohmann::json value = nlohmann::json::parse(text, limit_depth, false);
  if (value.is_discarded()) return std::nullopt;
  return std::optional<nlohmann::json>(std::in_place, std::move(value));
}

}  // namespace autotune
