#include "driver/report/page.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/graph/names.h"
#include "driver/core/buckets.h"
#include "driver/core/quantity_text.h"
#include "driver/report/html.h"
#include "driver/report/panels.h"
#include "driver/report/style.h"
#include "runtime/text/words.h"

namespace autotune::driver::report {
namespace {

// A name may be written from right to left, and must not turn the text around it.
std::string name_html(const Entry& entry) {
  return "<bdi>" + escape(entry.name.empty() ? entry.op_id : entry.name) + "</bdi>";
}

std::string sizes_html(const Entry& entry) {
  return entry.result ? escape(sizes_text(entry.result->sizes)) : "";
}

std::string state_of(const Entry& entry) {
  if (!entry.result) return "not committed";
  if (entry.manifest->build.is_plan()) return "model";
  return entry.result->provisional ? "provisional" : "";
}

std::int64_t trials_of(const Entry& entry) {
  if (entry.result) return entry.result->trials;
  return std::ranges::count(entry.trials, tuner::Phase::Search, &tuner::Trial::phase);
}

std::string ratio_text(double ratio) {
  return std::isfinite(ratio) && ratio > 0 ? fmt::format("{:.2f}×", ratio) : "-";
}

double over_roof(const Roofline& roofline) {
  return roofline.kernel_ns / std::fmax(roofline.floor_ns, roofline.flops / roofline.peak_gflops);
}

std::string overview(const std::vector<Entry>& entries) {
  std::vector<std::vector<std::string>> rows = {
      {"op", "sizes", "target", "threads", "trials", "best", "default", "gain", "over roof", ""}};
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& one = entries[i];
    const double best_ns =
        one.result && one.result->top.front().time_ns > 0 ? one.result->top.front().time_ns : NAN;
    const double default_ns = one.result ? one.result->default_ns : NAN;
    rows.push_back({fmt::format(R"(<a href="#result-{}">{}</a>)", i + 1, name_html(one)), sizes_html(one),
                    escape(one.target), std::to_string(one.threads), std::to_string(trials_of(one)),
                    time_text(best_ns), time_text(default_ns), ratio_text(default_ns / best_ns),
                    ratio_text(over_roof(one.roofline)), "<em>" + state_of(one) + "</em>"});
  }
  return table(rows, "lllrrrrrrl");
}

// A link to the piece's result at the model's sizes, or else to its first.
std::string piece_link(const PieceSummary& piece, const Entry& model, const std::vector<Entry>& entries) {
  std::size_t number = 0;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& one = entries[i];
    if (!one.result || one.op_id != piece.op_id || one.target != model.target || one.threads != model.threads)
      continue;
    if (number == 0 || one.result->sizes == model.result->sizes) number = i + 1;
  }
  return number == 0 ? escape(piece.name)
                     : fmt::format(R"(<a href="#result-{}">{}</a>)", number, escape(piece.name));
}

std::string pieces_panel(const Entry& model, const std::vector<Entry>& entries) {
  if (!model.result || !model.result->model) return "";
  const ModelSummary& summary = *model.result->model;
  const auto time_of = [](const PieceSummary& piece) { return std::fmax(piece.calls * piece.best_ns, 0); };
  std::vector<PieceSummary> pieces = summary.pieces;
  std::ranges::stable_sort(pieces, std::greater(), time_of);
  double total_ns = 0;
  for (const PieceSummary& piece : pieces) total_ns += time_of(piece);
  std::vector<std::vector<std::string>> rows = {{"piece", "calls", "a call", "gain", "share of the time"}};
  for (const PieceSummary& piece : pieces) {
    rows.push_back({piece_link(piece, model, entries), std::to_string(piece.calls), time_text(piece.best_ns),
                    ratio_text(piece.default_ns / piece.best_ns), bar(time_of(piece) / total_ns)});
  }
  const std::string left_out =
      summary.left_out.empty()
          ? ""
          : caption(count_text(std::ssize(summary.left_out), "node") + " left out; autotune show says why.");
  return panel("The ops that it runs", table(rows, "lrrrl") + left_out, Width::Full);
}

std::string facts_of(const Entry& entry) {
  std::vector<std::string> facts = {sizes_html(entry),
                                    escape(entry.target),
                                    count_text(entry.threads, "thread"),
                                    entry.manifest ? escape(entry.manifest->build.model) : "",
                                    trials_of(entry) > 0 ? count_text(trials_of(entry), "trial") : "",
                                    state_of(entry)};
  if (!entry.name.empty())
    facts.insert(facts.begin(), "<code>" + codegen::snake_case_identifier(entry.name) + "</code>");
  std::erase(facts, "");
  return fmt::format("{}", fmt::join(facts, " · "));
}

std::string article(const std::vector<Entry>& entries, std::size_t index) {
  const Entry& entry = entries[index];
  std::string html = fmt::format("<article id=\"result-{}\"><h2>{}</h2><p class=\"facts\">{}</p>\n",
                                 index + 1, name_html(entry), facts_of(entry));
  for (const std::string& remark : entry.remarks) html += "<p class=\"remark\">" + escape(remark) + "</p>";
  html += "<div class=\"panels\">" + pieces_panel(entry, entries);
  for (const auto draw : {ranking_panel, progress_panel, samples_panel, knobs_panel, roofline_panel})
    html += draw(entry);
  if (const std::string costs = failures_panel(entry) + time_panel(entry); !costs.empty())
    html += "<div class=\"stack\">" + costs + "</div>";
  return html + graph_panel(entry) + source_panel(entry) + "</div></article>\n";
}

}  // namespace

std::string render_page(const std::vector<Entry>& entries) {
  const bool is_one_op = !entries.empty() && std::ranges::count(entries, entries.front().name,
                                                                &Entry::name) == std::ssize(entries);
  std::string html = fmt::format(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>autotune report{}</title>\n<style>{}</style></head><body>\n<h1>autotune report</h1>\n",
      is_one_op ? ": " + escape(entries.front().name) : "", kStyle);
  if (entries.empty()) html += "<p>Nothing is committed or logged.</p>\n";
  if (entries.size() > 1) html += panel(count_text(std::ssize(entries), "result"), overview(entries));
  for (std::size_t i = 0; i < entries.size(); ++i) html += article(entries, i);
  return html + "</body></html>\n";
}

}  // namespace autotune::driver::report
