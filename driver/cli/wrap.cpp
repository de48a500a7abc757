#include "driver/cli/wrap.h"

#include <sys/ioctl.h>

#include <algorithm>

#include "runtime/text/words.h"

namespace autotune::cli {

std::size_t width_of(std::FILE* stream) {
  winsize window{};
  return ioctl(fileno(stream), TIOCGWINSZ, &window) == 0 && window.ws_col > 1 ? window.ws_col : 80;
}

std::string wrapped(std::string start, std::string_view text, std::size_t indent, std::size_t width) {
  std::string lines, line = std::move(start), gap;
  const auto end_line = [&] { lines += line.erase(line.find_last_not_of(' ') + 1); };
  for (const std::string& word : split_words(text, " ")) {
    if (line.size() + gap.size() + word.size() > width && !trimmed(line).empty()) {
      end_line();
      lines += '\n';
      line.assign(std::min(indent, width - std::min(width, word.size())), ' ');
      gap.clear();
    }
    line += gap + word;
    gap = " ";
  }
  end_line();
  return lines;
}

}  // namespace autotune::cli
