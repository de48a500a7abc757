// Pieces of HTML. Their arguments are HTML already, so text from a store goes through escape() first.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace autotune::driver::report {

// Safe in HTML and SVG, between tags or in a quoted attribute.
std::string escape(std::string_view text);

// `alignment` has an 'l' or an 'r' for each column, and the first row is the heading.
std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

enum class Width { Half, Full };
std::string panel(std::string_view title, std::string_view body, Width width = Width::Half);
std::string caption(std::string_view html);

// Filled from the left, by a share from 0 to 1. `colour` is a class of the page's.
std::string bar(double share, std::string_view colour = "blue");

}  // namespace autotune::driver::report
