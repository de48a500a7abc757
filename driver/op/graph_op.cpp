#include <algorithm>

#include "codegen/graph/names.h"
#include "codegen/graph/op_id.h"
#include "codegen/graph/serialize.h"
#include "codegen/reference/samples.h"
#include "driver/op/op.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"

namespace autotune::driver {
namespace {

codegen::Config as_integers(const tuner::Config& config) {
  codegen::Config integers;
  for (const auto& [name, value] : config) integers[name] = std::get<std::int64_t>(value);
  return integers;
}

class GeneratedSource : public KernelSource {
 public:
  GeneratedSource(std::unique_ptr<codegen::Generator> generator, bool can_join, bool same_bits)
      : generator_(std::move(generator)), can_join_(can_join), same_bits_(same_bits) {}

  tuner::Space space(const SymbolValues& sizes) const override {
    std::vector<tuner::Knob> knobs;
    tuner::Guide guide;
    for (const codegen::Knob& knob : generator_->knobs(sizes)) {
      if (knob.picks_structure) guide.structural_knobs.push_back(knobs.size());
      const bool tiling = knob.kind == codegen::KnobKind::Tiling;
      const auto initial = std::ranges::find(knob.values, knob.initial);
      if (initial == knob.values.end()) internal_error("knob {} does not offer its default", knob.name);
      knobs.push_back({knob.name,
                       tiling ? tuner::KnobKind::Tiling : tuner::KnobKind::Variant,
                       {knob.values.begin(), knob.values.end()},
                       static_cast<std::uint32_t>(initial - knob.values.begin())});
    }
    tuner::Space space(std::move(knobs));
    for (const codegen::Config& opening : generator_->openings(sizes))
      guide.openings.push_back(space.nearest_point({opening.begin(), opening.end()}));
    guide.knobs_in_use = [generator = generator_, plain = space](const tuner::Point& point) {
      const std::set<std::string>* in_use = generator->knobs_in_use(as_integers(plain.config(point)));
      std::vector<bool> flags;
      flags.reserve(point.size());
      for (const tuner::Knob& knob : plain.knobs()) flags.push_back(!in_use || in_use->contains(knob.name));
      return flags;
    };
    space.set_guide(std::move(guide));
    return space;
  }

  codegen::Sources sources(const tuner::Config& config, codegen::TilingMode mode) const override {
    return generator_->generate(as_integers(config), mode);
  }

  std::string in_words(const std::string& knob, const tuner::Value& value) const override {
    return generator_->in_words(knob, std::get<std::int64_t>(value));
  }

  std::string stages_text(const tuner::Config& config) const override {
    return generator_->stages_text(as_integers(config));
  }

  // The generator has already unrolled and vectorised, as the knobs say; the compiler's own attempts would
  // only cost time.
  std::vector<std::string> compiler_flags() const override {
    std::vector<std::string> flags{"-std=c++20",
                                   "-O2",
                                   "-ffp-contract=off",
                                   "-fno-math-errno",
                                   "-fno-strict-aliasing",
                                   "-fwrapv",
                                   "-fno-tree-vectorize",
                                   "-fno-tree-slp-vectorize",
                                   "-fno-exceptions",
                                   "-fno-rtti",
                                   "-fno-threadsafe-statics",
                                   "-nostdinc",
                                   "-w"};
    if (same_bits_) flags.emplace_back("-DAT_SAME_BITS");
    return flags;
  }

  bool can_join_sources() const override { return can_join_; }

 private:
  std::shared_ptr<codegen::Generator> generator_;
  bool can_join_;
  bool same_bits_;
};

std::string family_of(const codegen::Graph& graph) {
  Hasher hasher;
  for (const codegen::Node& node : graph.nodes) {
    if (codegen::is_layout(node.op)) continue;  // a size of 1 can make these come and go
    hasher.add(codegen::primitive_name(node.op)).add(dtype_name(node.dtype));
    for (const int dim : node.dims) hasher.add(std::to_string(dim));
  }
  for (const TensorSpec& input : graph.signature.inputs) {
    hasher.add(dtype_name(input.dtype)).add(std::to_string(input.shape.size()));
  }
  return hasher.hex();
}

// Broadcast dimensions count once.
std::int64_t distinct_elements(const TensorSpec& tensor, const SymbolValues& sizes) {
  std::int64_t count = 1;
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    const std::int64_t size = tensor.shape[dim].evaluate(sizes);
    count *= tensor.strides[dim].evaluate(sizes) == 0 ? std::min<std::int64_t>(size, 1) : size;
  }
  return count;
}

class GraphOp : public Op {
 public:
  explicit GraphOp(codegen::Graph graph)
      : Op({graph.name, codegen::snake_case_identifier(graph.name), codegen::op_id(graph), family_of(graph),
            graph.signature, codegen::embedded_values(graph)}),
        graph_(std::move(graph)) {}

  std::unique_ptr<KernelSource> kernel_source(const Target& target,
                                              const codegen::GeneratorOptions& options) const override {
    return std::make_unique<GeneratedSource>(target.toolchain->generator(graph_, options), target.is_host(),
                                             options.same_bits);
  }

  std::vector<Tensor> sample_inputs(const SymbolValues& sizes, std::uint64_t seed) const override {
    return codegen::sample_inputs(graph_, sizes, seed);
  }

  std::vector<codegen::Expected> expected(const SymbolValues& sizes,
                                          std::span<const Tensor> inputs) const override {
    return codegen::interpret(graph_, sizes, inputs, {.sampling = codegen::Sampling::LongAttention});
  }

  // Walks back from the outputs, bounding how many elements of each node are used, so that an embedding's
  // table or a sliced input counts only for what is read of it.
  Work work(const SymbolValues& sizes) const override {
    const auto count = [&](codegen::NodeId id) {
      double product = 1;
      for (const Size& size : graph_.nodes[id].shape) product *= static_cast<double>(size.evaluate(sizes));
      return product;
    };
    Work work{.bytes = std::vector<std::int64_t>(signature().inputs.size())};
    std::vector<double> used(graph_.nodes.size());
    for (const codegen::NodeId result : graph_.results) used[result] = count(result);
    for (auto id = static_cast<codegen::NodeId>(graph_.nodes.size()) - 1; id >= 0; --id) {
      const codegen::Node& node = graph_.nodes[id];
      const double own = std::min(used[id], count(id));
      const bool reads_all = codegen::is_reduction(node.op) || codegen::is_line(node.op) ||
                             node.op == codegen::Primitive::Matmul;
      for (const codegen::NodeId arg : node.args) used[arg] += reads_all ? count(arg) : own;
      if (node.op == codegen::Primitive::Matmul) {
        work.product_flops +=
            2 * count(id) * static_cast<double>(graph_.nodes[node.args[0]].shape.back().evaluate(sizes));
      } else if (node.op == codegen::Primitive::Input) {
        const TensorSpec& input = signature().inputs[node.input];
        work.bytes[node.input] = std::min(static_cast<std::int64_t>(own), distinct_elements(input, sizes)) *
                                 byte_size(input.dtype);
      }
    }
    for (const TensorSpec& output : signature().outputs) {
      work.bytes.push_back(distinct_elements(output, sizes) * byte_size(output.dtype));
    }
    return work;
  }

  std::string stored_source() const override { return codegen::serialize_graph(graph_); }
  const codegen::Graph* graph() const override { return &graph_; }

 private:
  codegen::Graph graph_;
};

}  // namespace

std::unique_ptr<Op> make_graph_op(codegen::Graph graph) {
  return std::make_unique<GraphOp>(std::move(graph));
}

}  // namespace autotune::driver
