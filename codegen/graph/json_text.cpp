#include "codegen/graph/json_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <unordered_set>
#include <vector>

#include "codegen/graph/limits.h"
#include "codegen/graph/names.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

void append_utf8(std::string& text, std::uint32_t code) {
  constexpr std::uint32_t kLeadBits[] = {0x00, 0xc0, 0xe0, 0xf0};
  const int extra = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeadBits[extra] | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

std::string decode_wide(std::string_view bytes, std::size_t width, bool big_endian, std::string_view source) {
  const auto unit = [&](std::size_t at) {
    if (at + width > bytes.size())
      bad_input("{}: the UTF-{} text ends inside a character", source, 8 * width);
    std::uint32_t code = 0;
    for (std::size_t i = 0; i < width; ++i) {
      code = code << 8 | static_cast<unsigned char>(bytes[at + (big_endian ? i : width - 1 - i)]);
    }
    return code;
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    std::uint32_t code = unit(at);
    if (width == 2 && code >> 10 == 0x36 && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    if (code > 0x10ffff) bad_input("{}: this is not text, at byte {}", source, at);
    append_utf8(text, code);
  }
  return text;
}

// JSON starts with an ASCII character, so without a byte order mark the zero bytes tell the encoding.
std::string to_utf8(std::string_view bytes, std::string_view source) {
  const auto is_zero = [&](std::size_t at) { return at < bytes.size() && bytes[at] == 0; };
  std::string text;
  if (is_zero(0) && is_zero(1)) {
    text = decode_wide(bytes, 4, true, source);
  } else if (is_zero(2) && is_zero(3)) {
    text = decode_wide(bytes, 4, false, source);
  } else if (is_zero(0) || bytes.starts_with("\xfe\xff")) {
    text = decode_wide(bytes, 2, true, source);
  } else if (is_zero(1) || bytes.starts_with("\xff\xfe")) {
    text = decode_wide(bytes, 2, false, source);
  } else {
    text = bytes;
  }
  std::size_t marks = 0;
  while (std::string_view(text).substr(marks).starts_with("\xef\xbb\xbf")) marks += 3;
  text.erase(0, marks);
  if (text.ends_with('\x1a')) text.pop_back();  // the end-of-file mark of DOS tools
  return text;
}

// Rewrites tolerant JSON as strict JSON, and keeps the way back to the user's lines and columns.
class StrictText {
 public:
  StrictText(std::string text, std::string_view source) : text_(std::move(text)), source_(source) {
    strict_.reserve(text_.size());
    for (std::size_t at = 0; at < text_.size();) at = copy_token(at);
  }

  nlohmann::ordered_json parse() const {
    if (last_token_ == std::string::npos) bad_input("{}: the file is empty", source_);
    nlohmann::ordered_json document;
    // The library's own builder, except that an error comes with its place.
    struct Builder : nlohmann::detail::json_sax_dom_parser<nlohmann::ordered_json> {
      using json_sax_dom_parser::json_sax_dom_parser;
      bool parse_error(std::size_t read, const std::string&, const nlohmann::detail::exception& error) {
        position = read;
        message = error.what();
        return false;
      }
      std::size_t position = 0;
      std::string message;
    } builder(document);
    if (!nlohmann::ordered_json::sax_parse(strict_, &builder)) report(builder.position, builder.message);
    return document;
  }

 private:
  static constexpr std::size_t kMostKeys = 4096;

  [[noreturn]] void report(std::size_t read, std::string message) const {
    std::size_t at = read - 1;
    for (const auto& [strict_end, text_end] : rewrites_) {
      if (strict_end <= read - 1) at = text_end + (read - 1 - strict_end);
    }
    const std::size_t detail = message.find(" - ");
    message.erase(0, detail != std::string::npos ? detail + 3 : message.find("] ") + 2);
    message.resize(std::min(message.size(), message.find("; last read")));
    if (message.find("UTF-8") != std::string::npos) message += "; save the file as UTF-8";
    if (message.starts_with("invalid literal")) {
      message =
          "unexpected text; strings and keys go in double quotes, and the other words are true, false and "
          "null";
    }
    fail_at(at, message.substr(0, 200));
  }

  [[noreturn]] void fail_at(std::size_t at, const std::string& cause) const {
    std::size_t line = 1, column = 1;
    for (std::size_t i = 0; i < std::min(at, text_.size()); ++i) {
      if (text_[i] == '\n' || (text_[i] == '\r' && text_[i + 1] != '\n')) {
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

  std::size_t copy_token(std::size_t at) {
    const std::string_view rest = std::string_view(text_).substr(at);
    const char first = rest[0];
    if (first == ' ' || first == '\t' || first == '\n' || first == '\r') return blank(at, at + 1);
    if (rest.starts_with("\xc2\xa0")) return blank(at, at + 2);  // a no-break space, as pasted from a page
    if (rest.starts_with("//") || first == '#') return blank(at, text_.find_first_of("\r\n", at));
    if (rest.starts_with("/*")) {
      const std::size_t end = text_.find("*/", at + 2);
      if (end == std::string::npos) fail_at(at, "the comment is never closed");
      return blank(at, end + 2);
    }
    if (first == 0) fail_at(at, "a zero byte; this is not a text file");

    const char previous = last_token_ == std::string::npos ? '\0' : strict_[last_token_];
    if (first == '[' || first == '{') {
      if (open_keys_.size() == kMaxNesting)
        fail_at(at, fmt::format("nesting past the limit of {}", kMaxNesting));
      open_keys_.emplace_back();
    } else if (first == ']' || first == '}') {
      if (previous == ',' && comma_follows_value_) strict_[last_token_] = ' ';
      if (!open_keys_.empty()) open_keys_.pop_back();
    } else if (first == ',') {
      comma_follows_value_ = previous != '[' && previous != '{' && previous != ',';
    } else if (first == ':' && previous == '"' && !open_keys_.empty()) {
      note_key();
    }
    last_token_ = strict_.size();
    if (first == '"') return copy_string(at);
    constexpr std::pair<std::string_view, std::string_view> kNonFinite[] = {
        {"NaN", "\"nan\""}, {"Infinity", "\"inf\""}, {"-Infinity", "\"-inf\""}};
    for (const auto& [word, replacement] : kNonFinite) {
      if (!rest.starts_with(word)) continue;
      strict_ += replacement;
      rewrites_.emplace_back(strict_.size(), at + word.size());
      return at + word.size();
    }
    strict_ += first;
    return at + 1;
  }

  std::size_t copy_string(std::size_t at) {
    std::size_t end = at + 1;
    while (end < text_.size() && text_[end] != '"' && text_[end] != '\n') end += text_[end] == '\\' ? 2 : 1;
    if (end >= text_.size() || text_[end] != '"') fail_at(at, "the string is never closed");
    last_string_ = std::string_view(text_).substr(at + 1, end - at - 1);
    strict_.append(text_, at, end + 1 - at);
    return end + 1;
  }

  void note_key() {
    if (last_string_.data() == nullptr) return;
    const std::size_t at = last_string_.data() - text_.data() - 1;
    auto& keys = open_keys_.back();
    if (!keys.insert(last_string_).second)
      fail_at(at, fmt::format("the key {} is repeated", quote_name(last_string_)));
    if (keys.size() > kMostKeys) fail_at(at, fmt::format("more keys than the limit of {}", kMostKeys));
  }

  const std::string text_;
  std::string_view source_;
  std::string strict_;
  std::vector<std::pair<std::size_t, std::size_t>> rewrites_;  // where each ends, in strict_ and in text_
  std::vector<std::unordered_set<std::string_view>> open_keys_;
  std::size_t last_token_ = std::string::npos;  // in strict_
  std::string_view last_string_;
  bool comma_follows_value_ = false;
};

}  // namespace

nlohmann::ordered_json parse_json_text(std::string_view bytes, std::string_view source_name) {
  if (bytes.size() > kMaxTextBytes) {
    bad_input("{}: the file is larger than the limit of {} MiB", source_name, kMaxTextBytes >> 20);
  }
  return StrictText(to_utf8(bytes, source_name), source_name).parse();
}

}  // namespace autotune::codegen
