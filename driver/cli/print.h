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
// `alignment` has an 'l' or an 'r' for each column.
void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);
// As a heading and a table, or as JSON.
void print_result(const driver::TuneResult& result, bool json);

void print_note(const std::string& text);
// One line that the next replaces, and that anything else printed erases. Only on a terminal.
void show_status(std::string_view text);
bool shows_status();

using driver::bytes_text;
using driver::time_text;

}  // namespace autotune::cli
