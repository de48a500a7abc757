// What commands write: results to standard output, all else to standard error. Names and messages come from
// others' files, so whatever could drive a terminal is escaped here.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "driver/core/quantity_text.h"

namespace autotune::driver {
struct TuneResult;
}

namespace autotune::cli {

void print_line(std::string_view text);
// For a line with colours of our own, whose other parts the caller has made printable.
void print_coloured_line(std::string_view text);
// A file's contents, which are exact unless they go to a terminal.
void print_document(std::string_view text);
void print_json(const nlohmann::ordered_json& object);  // on one line
// Wrapped to the terminal, or else to 80 columns.
void print_paragraph(std::string_view text, std::size_t indent = 0);
// `alignment` has an 'l' or an 'r' for each column. For the last, 'w' is an 'l' that is wrapped as a
// paragraph is. An 'l' there is wrapped only for a terminal, so that a listing keeps a line to a row for
// grep.
void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);
// As a heading and a table, or as JSON.
void print_result(const driver::TuneResult& result, bool json);

// Wrapped only for a terminal, since programs search these.
void print_note(const std::string& text);
// A note of what is under way, which is always wrapped.
void print_progress(std::string_view text);
// One line that the next replaces, and that anything else printed erases. Only on a terminal.
// What must go to make it fit is taken from the end of `title`, not from `figures`.
void show_status(std::string_view title, std::string_view figures = "");
bool shows_status();

std::string interval_text(double low_ns, double high_ns);  // "4.32-4.42 ms"

using driver::bytes_text;
using driver::time_text;

}  // namespace autotune::cli
