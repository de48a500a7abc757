#include "driver/report/graph_picture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "driver/report/html.h"

namespace autotune::driver::report {
namespace {

using codegen::Node;
using codegen::NodeId;

constexpr double kBoxWidth = 150, kBoxHeight = 34, kLayerHeight = 54, kGap = 14;
constexpr std::size_t kLongestLine = 22;

// A box, or a point where a long edge passes through a layer.
struct Place {
  int layer = 0;
  std::vector<int> above;  // the places that feed it
  std::string title, detail, colour;
  double x = 0;

  double width() const { return colour.empty() ? 0 : kBoxWidth; }
};

std::string shortened(const std::string& text) {
  if (text.size() <= kLongestLine) return text;
  std::size_t end = kLongestLine - 1;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xc0) == 0x80) --end;  // not within a character
  return text.substr(0, end) + "…";
}

std::string tensor_text(DType dtype, const Shape& shape) {
  return fmt::format("{} {}", dtype_name(dtype), shape_text(shape));
}

// A reshape that only lines an operand up for a broadcast.
bool only_adds_ones(const Node& reshape, const Node& operand) {
  const auto without_ones = [](Shape shape) {
    std::erase(shape, Size(1));
    return shape;
  };
  return without_ones(reshape.shape) == without_ones(operand.shape);
}

class Layout {
 public:
  explicit Layout(const codegen::Graph& graph) : graph_(graph) {
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) add_node(id);
    for (std::size_t i = 0; i < graph.results.size(); ++i) {
      const TensorSpec& output = graph.signature.outputs[i];
      add_box({.title = output.name, .detail = tensor_text(output.dtype, output.shape), .colour = "output"},
              {graph.results[i]});
    }
    lower_sources();
    route_long_edges();
    spread_layers();
  }

  std::string svg() const {
    std::string edges, boxes;
    for (const Place& place : places_) {
      const double top = 2 + place.layer * kLayerHeight;
      for (const int feeder : place.above) {
        edges +=
            fmt::format("M{0:.0f} {2:.0f}C{0:.0f} {3:.0f} {1:.0f} {3:.0f} {1:.0f} {4:.0f}", places_[feeder].x,
                        place.x, top - kLayerHeight + kBoxHeight, top - (kLayerHeight - kBoxHeight) / 2, top);
      }
      if (place.width() == 0) {
        edges += fmt::format("v{}", kBoxHeight);
        continue;
      }
      boxes +=
          fmt::format(R"svg(<g class="{}" transform="translate({:.0f} {:.0f})"><title>{}: {}</title>)svg"
                      R"(<rect x="{}" width="{}" height="{}" rx="5"/><text class="strong" y="14">{}</text>)"
                      R"(<text y="28">{}</text></g>)",
                      place.colour, place.x, top, escape(place.title), escape(place.detail), -kBoxWidth / 2,
                      kBoxWidth, kBoxHeight, escape(shortened(place.title)), escape(shortened(place.detail)));
    }
    return fmt::format(
        R"(<svg class="graph" width="{0:.0f}" height="{1:.0f}" viewBox="{2:.0f} 0 {0:.0f} {1:.0f}")"
        R"( role="img" aria-label="The graph"><path class="edge" d="{3}"/>{4}</svg>)",
        width_, layers_ * kLayerHeight - kGap, -width_ / 2, edges, boxes);
  }

 private:
  // What a node shows as, once broadcasts are looked through.
  NodeId origin_of(NodeId id) const {
    for (;; id = graph_.nodes[id].args.front()) {
      const Node& node = graph_.nodes[id];
      if (node.op == codegen::Primitive::Expand) continue;
      if (node.op != codegen::Primitive::Reshape || !only_adds_ones(node, graph_.nodes[node.args.front()]))
        return id;
    }
  }

  void add_node(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (origin_of(id) != id || node.op == codegen::Primitive::Constant) return;
    Place place{.title = std::string(codegen::primitive_name(node.op)),
                .detail = tensor_text(node.dtype, node.shape),
                .colour = codegen::is_reduction(node.op) || node.op == codegen::Primitive::Matmul
                              ? "reduction"
                              : "step"};
    if (node.op == codegen::Primitive::Input) {
      const TensorSpec& input = graph_.signature.inputs[node.input];
      place = {.title = input.name, .detail = tensor_text(input.dtype, input.shape), .colour = "input"};
    }
    place_of_[id] = static_cast<int>(places_.size());
    add_box(std::move(place), node.args);
    if (node.op != codegen::Primitive::Input && !node.label.empty())
      places_.back().title += " (" + node.label + ")";
  }

  void add_box(Place place, const std::vector<NodeId>& args) {
    for (const NodeId arg : args) {
      const Node& origin = graph_.nodes[origin_of(arg)];
      if (origin.op == codegen::Primitive::Constant) {
        place.title +=
            origin.real != 0 ? fmt::format(" {:.4g}", origin.real) : fmt::format(" {}", origin.integer);
        continue;
      }
      place.above.push_back(place_of_.at(origin_of(arg)));
      place.layer = std::max(place.layer, places_[place.above.back()].layer + 1);
    }
    layers_ = std::max(layers_, place.layer + 1);
    places_.push_back(std::move(place));
  }

  // An input sits just above its first use.
  void lower_sources() {
    std::vector<int> first_use(places_.size(), layers_);
    for (const Place& place : places_) {
      for (const int feeder : place.above) first_use[feeder] = std::min(first_use[feeder], place.layer);
    }
    for (std::size_t i = 0; i < places_.size(); ++i) {
      if (places_[i].above.empty() && first_use[i] < layers_) places_[i].layer = first_use[i] - 1;
    }
  }

  // The edges from one box share a track through the layers that they cross.
  void route_long_edges() {
    std::map<int, int> next_on_track;
    const std::size_t boxes = places_.size();
    for (std::size_t box = 0; box < boxes; ++box) {
      for (std::size_t edge = 0; edge < places_[box].above.size(); ++edge) {
        int feeder = places_[box].above[edge];
        while (places_[feeder].layer + 1 < places_[box].layer) {
          const auto [next, is_new] = next_on_track.try_emplace(feeder, static_cast<int>(places_.size()));
          if (is_new) places_.push_back({places_[feeder].layer + 1, {feeder}});
          feeder = next->second;
        }
        places_[box].above[edge] = feeder;
      }
    }
  }

  // Each place goes below the middle of what feeds it, as far as its neighbours allow.
  void spread_layers() {
    std::vector<std::vector<Place*>> rows(layers_);
    for (Place& place : places_) rows[place.layer].push_back(&place);
    for (std::vector<Place*>& row : rows) {
      double row_width = 0;
      for (Place* place : row) {
        for (const int feeder : place->above) place->x += places_[feeder].x / place->above.size();
        if (place->above.empty()) place->x = INFINITY;
        row_width += place->width() + kGap;
      }
      std::ranges::stable_sort(row, {}, &Place::x);
      double left = -row_width / 2;
      for (Place* place : row) {
        place->x = left + (place->width() + kGap) / 2;
        left += place->width() + kGap;
      }
      width_ = std::max(width_, row_width);
    }
  }

  const codegen::Graph& graph_;
  std::vector<Place> places_;
  std::map<NodeId, int> place_of_;
  int layers_ = 1;
  double width_ = 0;
};

}  // namespace

std::string draw_graph(const codegen::Graph& graph) { return Layout(graph).svg(); }

}  // namespace autotune::driver::report
