#include "driver/report/page.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/graph/names.h"
#include "driver/buckets.h"
#include "driver/quantity_text.h"
#include "driver/report/html.h"
#include "driver/report/panels.h"
#include "driver/report/style.h"

namespace autotune::driver::report {
namespace {

// A name may be written from right to left, and must not turn the text around it.
std::string name_html(const Finding& finding) {
  return "<bdi>" + escape(finding.name.empty() ? finding.op_id : finding.name) + "</bdi>";
}

std::string sizes_html(const Finding& finding) {
  return finding.result ? escape(sizes_text(finding.result->sizes)) : "";
}

std::string state_of(const Finding& finding) {
  if (!finding.result) return "not committed";
  if (!finding.manifest->build.pieces.empty()) return "model";
  return finding.result->provisional ? "provisional" : "";
}

std::int64_t trials_of(const Finding& finding) {
  if (finding.result) return finding.result->trials;
  return std::ranges::count(finding.trials, tuner::Stage::Search, &tuner::Trial::stage);
}

std::string ratio_text(double ratio) {
  return std::isfinite(ratio) && ratio > 0 ? fmt::format("{:.2f}×", ratio) : "-";
}

double over_roof(const Roofline& roofline) {
  return roofline.kernel_ns / std::fmax(roofline.floor_ns, roofline.flops / roofline.peak_gflops);
}

std::string overview(const std::vector<Finding>& findings) {
  std::vector<std::vector<std::string>> rows = {
      {"op", "sizes", "target", "threads", "trials", "best", "default", "gain", "over roof", ""}};
  for (std::size_t i = 0; i < findings.size(); ++i) {
    const Finding& one = findings[i];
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
std::string piece_link(const PieceSummary& piece, const Finding& model,
                       const std::vector<Finding>& findings) {
  std::size_t number = 0;
  for (std::size_t i = 0; i < findings.size(); ++i) {
    const Finding& one = findings[i];
    if (!one.result || one.op_id != piece.op_id || one.target != model.target || one.threads != model.threads)
      continue;
    if (number == 0 || one.result->sizes == model.result->sizes) number = i + 1;
  }
  return number == 0 ? escape(piece.name)
                     : fmt::format(R"(<a href="#result-{}">{}</a>)", number, escape(piece.name));
}

std::string pieces_panel(const Finding& model, const std::vector<Finding>& findings) {
  if (!model.result || !model.result->model) return "";
  const ModelSummary& summary = *model.result->model;
  const auto time_of = [](const PieceSummary& piece) { return std::fmax(piece.calls * piece.best_ns, 0); };
  std::vector<PieceSummary> pieces = summary.pieces;
  std::ranges::stable_sort(pieces, std::greater(), time_of);
  double total_ns = 0;
  for (const PieceSummary& piece : pieces) total_ns += time_of(piece);
  std::vector<std::vector<std::string>> rows = {{"piece", "calls", "a call", "gain", "share of the time"}};
  for (const PieceSummary& piece : pieces) {
    rows.push_back({piece_link(piece, model, findings), std::to_string(piece.calls), time_text(piece.best_ns),
                    ratio_text(piece.default_ns / piece.best_ns), bar(time_of(piece) / total_ns)});
  }
  const std::string left_out =
      summary.left_out.empty()
          ? ""
          : caption(count_text(std::ssize(summary.left_out), "node") + " left out; autotune show says why.");
  return panel("The ops that it runs", table(rows, "lrrrl") + left_out, Width::Full);
}

std::string facts_of(const Finding& finding) {
  std::vector<std::string> facts = {sizes_html(finding),
                                    escape(finding.target),
                                    count_text(finding.threads, "thread"),
                                    finding.manifest ? escape(finding.manifest->build.model) : "",
                                    trials_of(finding) > 0 ? count_text(trials_of(finding), "trial") : "",
                                    state_of(finding)};
  if (!finding.name.empty())
    facts.insert(facts.begin(), "<code>" + codegen::snake_case_identifier(finding.name) + "</code>");
  std::erase(facts, "");
  return fmt::format("{}", fmt::join(facts, " · "));
}

std::string article(const std::vector<Finding>& findings, std::size_t index) {
  const Finding& finding = findings[index];
  std::string html = fmt::format("<article id=\"result-{}\"><h2>{}</h2><p class=\"facts\">{}</p>\n",
                                 index + 1, name_html(finding), facts_of(finding));
  for (const std::string& remark : finding.remarks) html += "<p class=\"remark\">" + escape(remark) + "</p>";
  html += "<div class=\"panels\">" + pieces_panel(finding, findings);
  for (const auto draw : {ranking_panel, progress_panel, samples_panel, knobs_panel, roofline_panel})
    html += draw(finding);
  if (const std::string costs = failures_panel(finding) + time_panel(finding); !costs.empty())
    html += "<div class=\"stack\">" + costs + "</div>";
  return html + graph_panel(finding) + source_panel(finding) + "</div></article>\n";
}

}  // namespace

std::string render_page(const std::vector<Finding>& findings) {
  const bool is_one_op = !findings.empty() && std::ranges::count(findings, findings.front().name,
                                                                 &Finding::name) == std::ssize(findings);
  std::string html = fmt::format(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>autotune report{}</title>\n<style>{}</style></head><body>\n<h1>autotune report</h1>\n",
      is_one_op ? ": " + escape(findings.front().name) : "", kStyle);
  if (findings.empty()) html += "<p>Nothing is committed or logged.</p>\n";
  if (findings.size() > 1) html += panel(count_text(std::ssize(findings), "result"), overview(findings));
  for (std::size_t i = 0; i < findings.size(); ++i) html += article(findings, i);
  return html + "</body></html>\n";
}

}  // namespace autotune::driver::report
