#include "driver/op/oracle.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "codegen/reference/compare.h"
#include "codegen/reference/element_types.h"
#include "codegen/reference/samples.h"
#include "driver/op/builder.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using codegen::SampleKind;

constexpr std::array<std::pair<SampleKind, const char*>, 4> kFurtherKinds = {
    {{SampleKind::Outliers, "outliers"},
     {SampleKind::Large, "large values"},
     {SampleKind::Small, "small values"},
     {SampleKind::Sparse, "mostly zeros"}}};

// The op's own samples, judged by the reference interpreter.
class InterpreterOracle : public Oracle {
 public:
  InterpreterOracle(const Builder& builder, SymbolValues sizes)
      : builder_(builder), op_(builder.op()), sizes_(std::move(sizes)) {}

  Case first_case(std::uint64_t seed) override { return case_of(op_.sample_inputs(sizes_, seed)); }

  std::optional<Case> further_case(int index, std::uint64_t seed) override {
    if (op_.graph() == nullptr || index >= std::ssize(kFurtherKinds)) return std::nullopt;
    const auto [kind, label] = kFurtherKinds.at(index);
    try {
      throw_if_cancelled(builder_.settings().cancelled);
      Case further{codegen::sample_inputs(*op_.graph(), sizes_, seed + 1 + index, kind)};
      // The first case has judged every position, and these are about the values.
      further.expected =
          codegen::interpret(*op_.graph(), sizes_, further.inputs, {.sampling = codegen::Sampling::LargeOps});
      further.label = label;
      return further;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::WorkFailed) throw;
      return std::nullopt;  // such data makes an index or a divisor invalid
    }
  }

  Case case_of(std::vector<Tensor> inputs) override {
    throw_if_cancelled(builder_.settings().cancelled);
    std::vector<codegen::Expected> expected = op_.expected(sizes_, inputs);
    return {std::move(inputs), std::move(expected)};
  }

  // Generated code cuts its work into the same tasks however many threads run them.
  std::vector<int> thread_counts() const override {
    if (!builder_.target().is_host()) return {};
    return {builder_.settings().threads > 1 ? 1 : 2};
  }

 private:
  const Builder& builder_;
  const Op& op_;
  SymbolValues sizes_;
};

double element_of(const Tensor& tensor, std::int64_t i) {
  return codegen::element_value(tensor.dtype, tensor.bytes.data(), i);
}

// Most of the elements that are written must be numbers, within narrow bounds. Some thousands stand for all.
bool is_mostly_bounded(const codegen::Expected& bounds, const std::vector<bool>& unwritten) {
  constexpr std::int64_t kMostLooks = 8192;
  const std::int64_t count = bounds.low.count();
  const int bytes = byte_size(bounds.low.dtype);
  std::vector<std::byte> low, high;
  std::int64_t looked = 0;
  std::minstd_rand random;
  for (std::int64_t look = 0; look < std::min(count, kMostLooks); ++look) {
    const std::int64_t i =
        count <= kMostLooks ? look : std::uniform_int_distribution<std::int64_t>(0, count - 1)(random);
    if (!unwritten.empty() && unwritten[i]) continue;
    ++looked;
    if (std::isnan(element_of(bounds.high, i))) continue;
    low.insert(low.end(), &bounds.low.bytes[i * bytes], &bounds.low.bytes[i * bytes] + bytes);
    high.insert(high.end(), &bounds.high.bytes[i * bytes], &bounds.high.bytes[i * bytes] + bytes);
  }
  const std::array shape = {std::ssize(low) / bytes};
  const std::int64_t vague = codegen::count_vague({bounds.low.dtype, shape, low.data(), high.data()});
  return 2 * (shape[0] - vague) >= looked;
}

// Whether some finite element is beyond what a kernel gets by doing no work.
bool rejects_idleness(const codegen::Expected& bounds, const Tensor* replaced) {
  const codegen::Accepted accepted = codegen::accepted(bounds);
  const std::int64_t zero = 0, count = bounds.low.count();
  bool rejects_zeros = false, rejects_input = replaced == nullptr;
  for (std::int64_t i = 0; i < count && !(rejects_zeros && rejects_input); ++i) {
    if (!std::isfinite(element_of(bounds.low, i)) || !std::isfinite(element_of(bounds.high, i))) continue;
    rejects_zeros |= !codegen::accepts(accepted, i, &zero, 0);
    rejects_input = rejects_input || !codegen::accepts(accepted, i, replaced->bytes.data(), i);
  }
  return rejects_zeros && rejects_input;
}

}  // namespace

std::unique_ptr<Oracle> Op::oracle(Builder& builder, const SymbolValues& sizes) const {
  return std::make_unique<InterpreterOracle>(builder, sizes);
}

void accept_anything(codegen::Expected& bounds, const std::vector<bool>& chosen) {
  codegen::reference::with_element_type(bounds.low.dtype, [&]<typename T>(T) {
    T low{}, high{};
    if constexpr (std::is_integral_v<T>) {
      low = std::numeric_limits<T>::min();
      high = std::numeric_limits<T>::max();
    } else {
      low = static_cast<T>(double{NAN});
      high = static_cast<T>(double{INFINITY});
    }
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (!chosen[i]) continue;
      codegen::reference::write_element(bounds.low.bytes.data(), i, low);
      codegen::reference::write_element(bounds.high.bytes.data(), i, high);
    }
  });
}

// With no inputs there is one right answer, and that may be zeros.
Evidence::Evidence(const Signature& signature)
    : signature_(signature), is_bounded_(signature.outputs.size()), shows_work_(signature.inputs.empty()) {}

void Evidence::add(const Case& one) {
  const std::vector<bool> none;
  for (std::size_t k = 0; k < is_bounded_.size(); ++k) {
    const codegen::Expected& bounds = one.expected.at(k);
    if (!one.rules.empty() && one.rules[k].is_unjudged) {
      is_bounded_[k] = true;
      shows_work_ |= !one.verifier.empty();
      continue;
    }
    if (bounds.is_sampled) {
      const codegen::Expected part = codegen::computed_part(bounds);
      is_bounded_[k] = is_bounded_[k] || is_mostly_bounded(part, none);
      shows_work_ = shows_work_ || (is_bounded_[k] && rejects_idleness(part, nullptr));
      continue;
    }
    if (!is_mostly_bounded(bounds, one.rules.empty() ? none : one.rules[k].unwritten)) continue;
    is_bounded_[k] = true;
    const std::optional<int> into = signature_.outputs[k].into;
    shows_work_ = shows_work_ || rejects_idleness(bounds, into ? &one.inputs.at(*into) : nullptr);
  }
  shows_work_ |=
      std::ranges::all_of(one.expected, [](const auto& output) { return output.low.bytes.empty(); });
}

std::string Evidence::doubt() const {
  for (std::size_t k = 0; k < is_bounded_.size(); ++k) {
    if (is_bounded_[k]) continue;
    return fmt::format("on every sample, most of {} is NaN, or too sensitive to rounding to be bounded",
                       quote_name(signature_.outputs[k].name));
  }
  return shows_work_ ? "" : "on every sample, the outputs are only zeros, infinities or unchanged inputs";
}

}  // namespace autotune::driver
