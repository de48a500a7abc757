#include "driver/report/html.h"

#include <fmt/core.h>

#include <algorithm>

namespace autotune::driver::report {

std::string escape(std::string_view text) {
  std::string html;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '<') {
      html += "&lt;";
    } else if (c == '>') {
      html += "&gt;";
    } else if (c == '&') {
      html += "&amp;";
    } else if (c == '"' || c == '\'') {
      html += c == '"' ? "&quot;" : "&#39;";
    } else if ((byte < ' ' && c != '\n' && c != '\t') || byte == 0x7f) {
      html += "&#xfffd;";
    } else {
      html += c;
    }
  }
  return html;
}

std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::string html = "<div class=\"scroll\"><table>";
  for (const auto& row : rows) {
    const char* cell = &row == &rows.front() ? "th" : "td";
    html += "\n<tr>";
    for (std::size_t i = 0; i < row.size(); ++i)
      html += fmt::format("<{0}{1}>{2}</{0}>", cell, alignment.at(i) == 'r' ? " class=\"r\"" : "", row[i]);
    html += "</tr>";
  }
  return html + "</table></div>";
}

std::string panel(std::string_view title, std::string_view body, Width width) {
  return fmt::format("<section{}><h3>{}</h3>{}</section>\n", width == Width::Full ? " class=\"full\"" : "",
                     title, body);
}

std::string caption(std::string_view html) { return fmt::format("<p class=\"caption\">{}</p>", html); }

std::string bar(double share, std::string_view colour) {
  return fmt::format(R"(<span class="bar"><span class="{}" style="width:{:.1f}%"></span></span>)", colour,
                     share > 0 ? 100 * std::min(share, 1.0) : 0.0);
}

}  // namespace autotune::driver::report
