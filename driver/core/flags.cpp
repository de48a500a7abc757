#include "driver/core/flags.h"

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {

std::vector<std::string> split_flags(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const auto is_blank = [&](std::size_t at) { return kBlanks.find(text[at]) != std::string_view::npos; };
  std::vector<std::string> flags;
  for (std::size_t at = 0; (at = text.find_first_not_of(kBlanks, at)) != std::string_view::npos;) {
    std::string flag;
    for (; at < text.size() && !is_blank(at); ++at) {
      if (text[at] == '\\' && at + 1 < text.size() && (is_blank(at + 1) || text[at + 1] == '"')) {
        flag += text[++at];
      } else if (text[at] == '"' || text[at] == '\'') {
        const std::size_t close = text.find(text[at], at + 1);
        if (close == std::string_view::npos) bad_input("a quote is not closed in {}", quote_name(text));
        const std::string_view inner = text.substr(at + 1, close - at - 1);
        const bool only_groups = flag.empty() || inner.find_first_of(kBlanks) != std::string_view::npos;
        flag += only_groups ? inner : text.substr(at, close - at + 1);
        at = close;
      } else {
        flag += text[at];
      }
    }
    if (!flag.empty()) flags.push_back(std::move(flag));
  }
  return flags;
}

}  // namespace autotune::driver
