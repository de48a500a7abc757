#include "driver/cli/print_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "driver/cli/print.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

std::string percent_text(double share) {
  return std::isfinite(share) ? fmt::format("{:.1f}%", 100 * share) : "-";
}

std::string gain_text(double gain) { return std::isfinite(gain) ? fmt::format("{:.2f}x", gain) : "-"; }

void print_left_out(const driver::ModelSummary& model) {
  constexpr std::size_t kNamesShown = 3;
  std::vector<std::pair<std::string, std::vector<std::string>>> by_reason;
  for (const driver::LeftOutNode& node : model.left_out) {
    auto group = std::ranges::find_if(by_reason, [&](const auto& one) { return one.first == node.reason; });
    if (group == by_reason.end()) group = by_reason.insert(group, {node.reason, {}});
    group->second.push_back(quote_name(node.name));
  }
  print_line(fmt::format("  left out: {} of {} nodes, so the model cannot run whole", model.left_out.size(),
                         model.nodes));
  for (const auto& [reason, names] : by_reason) {
    const std::size_t shown = std::min(names.size(), kNamesShown);
    print_paragraph(reason, 4);
    print_paragraph(
        fmt::format("{}{}", fmt::join(names.begin(), names.begin() + shown, ", "),
                    names.size() > shown ? fmt::format(" and {} more", names.size() - shown) : ""),
        6);
  }
}

}  // namespace

void print_model_result(const driver::TuneResult& result) {
  const driver::ModelSummary& model = *result.model;
  const double total_ns = result.top.front().time_ns > 0 ? result.top.front().time_ns : NAN;
  std::vector<std::vector<std::string>> rows = {{"calls", "a call", "share", "gain", "search", "piece"}};
  int calls = 0;
  for (const driver::PieceSummary& piece : model.pieces) {
    calls += piece.calls;
    rows.push_back({std::to_string(piece.calls), time_text(piece.best_ns),
                    percent_text(piece.calls * piece.best_ns / total_ns),
                    gain_text(piece.default_ns / piece.best_ns),
                    piece.pending ? "pending" : fmt::format("{:.1f} s", piece.seconds), piece.name});
  }
  rows.push_back({std::to_string(calls), time_text(total_ns), "", gain_text(result.default_ns / total_ns), "",
                  "all, each timed alone"});
  print_table(rows, "rrrrrw");
  if (!model.left_out.empty()) print_left_out(model);
}

void print_piece_times(const driver::BenchedConfig& config) {
  double total_ns = 0;
  for (const driver::BenchedPiece& piece : config.pieces) total_ns += piece.calls * piece.time_ns;
  std::vector<std::vector<std::string>> rows = {
      {"calls", "a call", "share", "GFLOP/s", "piece, with " + config.origin}};
  for (const driver::BenchedPiece& piece : config.pieces) {
    rows.push_back({std::to_string(piece.calls), time_text(piece.time_ns),
                    percent_text(piece.calls * piece.time_ns / total_ns),
                    piece.product_flops > 0 ? fmt::format("{:.1f}", piece.product_flops / piece.time_ns) : "",
                    piece.name});
  }
  print_table(rows, "rrrrw");
}

}  // namespace autotune::cli
