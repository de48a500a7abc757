#include <fmt/format.h>

#include <algorithm>

#include "driver/core/quantity_text.h"
#include "driver/report/html.h"
#include "driver/report/panels.h"
#include "driver/report/plot.h"

namespace autotune::driver::report {
namespace {

// The knobs that differ from the default stand out.
std::string config_html(const tuner::Config& config, const tuner::Config& the_default) {
  std::string html;
  for (const auto& [name, value] : config) {
    const auto usual = the_default.find(name);
    const bool differs = usual != the_default.end() && usual->second != value;
    html += fmt::format("<{0}>{1}={2}</{0}> ", differs ? "b" : "span", escape(name),
                        escape(tuner::to_text(value)));
  }
  return "<code>" + html + "</code>";
}

std::string ties_of(const std::vector<RankedResult>& top, std::size_t rank) {
  std::vector<std::size_t> tied;
  for (std::size_t other = 0; other < top.size(); ++other) {
    if (other != rank && top[other].low_ns <= top[rank].high_ns && top[rank].low_ns <= top[other].high_ns)
      tied.push_back(other + 1);
  }
  constexpr std::size_t kMostListed = 6;
  if (tied.size() > kMostListed) return fmt::format("{} of {} to {}", tied.size(), tied.front(), tied.back());
  return tied.empty() ? "none" : fmt::format("{}", fmt::join(tied, ", "));
}

std::string interval_picture(const RankedResult& ranked, double least_ns, double most_ns, bool is_winner) {
  const auto x = [&](double ns) { return 6 + 148 * (ns - least_ns) / std::max(most_ns - least_ns, 1e-9); };
  return fmt::format(R"(<svg class="interval" viewBox="0 0 160 12"><path class="grid" d="M0 6H160"/>)"
                     R"(<path class="line {0}" d="M{1:.1f} 6H{2:.1f}"/>)"
                     R"(<path class="dots {0}" stroke-width="7" d="M{3:.1f} 6h0"/></svg>)",
                     is_winner           ? "green"
                     : ranked.is_default ? "grey"
                                         : "blue",
                     x(ranked.low_ns), x(ranked.high_ns), x(ranked.time_ns));
}

std::string roofline_plot(const Roofline& roofline, double kernel_ns, double gain) {
  const double intensity = roofline.flops / roofline.bytes;
  const double bandwidth = roofline.bytes / roofline.floor_ns;
  const double ridge = roofline.peak_gflops / bandwidth;
  const double attained = roofline.flops / kernel_ns;
  // fmin and fmax pass over what was not measured.
  const double left = std::fmin(intensity, ridge) / 4, right = std::fmax(intensity, ridge) * 4;
  const auto roof = [&](double x) { return std::fmin(bandwidth * x, roofline.peak_gflops); };
  Plot plot({"operations for each byte moved", Axis::Scale::Ratio, left, right},
            {"GFLOP/s", Axis::Scale::Ratio, std::fmin(std::fmin(attained, attained / gain) / 2, roof(left)),
             std::fmax(attained * 2, roof(right))});
  if (bandwidth > 0) {
    const double corner = ridge > 0 ? ridge : right;
    std::string label = fmt::format("roof: {:.0f} GB/s", bandwidth);
    if (ridge > 0) label += fmt::format(", {:.0f} GFLOP/s", roofline.peak_gflops);
    plot.line({{left, roof(left)}, {corner, roof(corner)}, {right, roof(right)}}, "blue", label);
  }
  if (gain > 0) plot.dots({{intensity, attained / gain}}, "grey", "default", 9);
  plot.dots({{intensity, attained}}, "green", "rank 1", 9);
  return plot.html("The roofline");
}

}  // namespace

std::string ranking_panel(const Entry& entry) {
  if (!entry.result || entry.manifest->build.is_plan()) return "";
  const TuneResult& result = *entry.result;
  std::vector<RankedResult> shown = result.top;
  if (std::ranges::none_of(shown, &RankedResult::is_default) && result.default_ns > 0)
    shown.push_back({result.default_config, true, result.default_ns, result.default_ns, result.default_ns});
  const double least_ns = std::ranges::min(shown, {}, &RankedResult::low_ns).low_ns;
  const double most_ns = std::ranges::max(shown, {}, &RankedResult::high_ns).high_ns;

  std::vector<std::vector<std::string>> rows = {
      {"rank", "time", "95% interval", "", "tied with", "gain", "config"}};
  for (std::size_t rank = 0; rank < shown.size(); ++rank) {
    const RankedResult& one = shown[rank];
    const bool is_ranked = rank < result.top.size(), is_timed = one.time_ns > 0;
    const bool has_interval = is_ranked && one.low_ns > 0;
    rows.push_back(
        {is_ranked ? std::to_string(rank + 1) : "", is_timed ? time_text(one.time_ns) : "not timed",
         has_interval ? time_text(one.low_ns) + " – " + time_text(one.high_ns) : "",
         is_timed && least_ns > 0 ? interval_picture(one, least_ns, most_ns, rank == 0) : "",
         has_interval ? ties_of(result.top, rank) : "",
         is_timed && result.default_ns > 0 ? fmt::format("{:.2f}×", result.default_ns / one.time_ns) : "",
         config_html(one.config, result.default_config) + (one.is_default ? "<em>default</em>" : "")});
  }
  return panel(
      fmt::format("Top {}", result.top.size()),
      table(rows, "rrrlrrl") + caption("Ranks tie where their intervals overlap. The gain is over the "
                                       "default, and knobs that differ from it are bold."),
      Width::Full);
}

std::string roofline_panel(const Entry& entry) {
  const Roofline& roofline = entry.roofline;
  if (!entry.result || roofline.bytes <= 0) return "";
  const double logged_ns = entry.result->top.front().time_ns;
  const double kernel_ns = roofline.kernel_ns > 0 ? roofline.kernel_ns : logged_ns;
  std::string body;
  std::string text = fmt::format("A call moves {}", bytes_text(static_cast<std::int64_t>(roofline.bytes)));
  if (kernel_ns > 0) text += fmt::format(", at {:.1f} GB/s", roofline.bytes / kernel_ns);
  text += ". ";
  if (kernel_ns > 0 && roofline.flops > 0) {
    body = roofline_plot(roofline, kernel_ns, logged_ns > 0 ? entry.result->default_ns / logged_ns : NAN);
    text += "An exp counts as one operation, as an add does. ";
  } else if (roofline.floor_ns > 0) {
    const double longest = std::max(kernel_ns, roofline.floor_ns);
    body = table({{"", "time", ""},
                  {"rank 1", time_text(kernel_ns), bar(kernel_ns / longest, "green")},
                  {"floor", time_text(roofline.floor_ns), bar(roofline.floor_ns / longest)}},
                 "lrl");
  }
  if (roofline.floor_ns > 0) {
    text += fmt::format(
        "Timed for this page, rank 1 takes {:.2f}× the time of the floor, a loop that only moves "
        "those bytes.",
        kernel_ns / roofline.floor_ns);
  } else {
    text += fmt::format("The roof was not timed: {}.", escape(roofline.why_untimed));
  }
  return panel("Roofline", body + caption(text));
}

std::string graph_panel(const Entry& entry) {
  if (!entry.manifest) return "";
  if (!entry.graph_picture.empty())
    return panel("Graph", "<div class=\"scroll tall\">" + entry.graph_picture + "</div>");
  const Signature& signature = entry.manifest->op.signature;
  std::vector<std::vector<std::string>> rows = {{"", "tensor", "dtype", "shape"}};
  const auto add = [&](const char* role, const TensorSpec& tensor) {
    rows.push_back(
        {role, escape(tensor.name), std::string(dtype_name(tensor.dtype)), escape(shape_text(tensor.shape))});
  };
  for (std::size_t i = 0; i + entry.manifest->op.values.size() < signature.inputs.size(); ++i)
    add("input", signature.inputs[i]);
  for (const TensorSpec& output : signature.outputs) add("output", output);
  return panel("Tensors", table(rows, "llll"));
}

std::string source_panel(const Entry& entry) {
  if (entry.sources.empty()) return "";
  std::string body;
  for (const SourceFile& file : entry.sources) {
    body += fmt::format(R"(<details{}><summary>{}</summary><pre class="scroll tall">{}</pre></details>)",
                        body.empty() ? " open" : "", escape(file.name), escape(file.text));
  }
  return panel("The winner's source", body, Width::Full);
}

}  // namespace autotune::driver::report
