// Breaking text into lines of a given width.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace autotune::cli {

// The terminal's, or 80 for a file or a pipe.
std::size_t width_of(std::FILE* stream);

// `start`, and then the words of `text`, which go on at column `indent` of further lines. No word is broken,
// so that paths and configs can be copied: one that is too long for its place starts further to the left.
std::string wrapped(std::string start, std::string_view text, std::size_t indent, std::size_t width);

}  // namespace autotune::cli
