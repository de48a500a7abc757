// The questions that shape a kernel. A rule gives each its usual answer, and a config may give another.
#pragma once

#include <string_view>

#include "codegen/emit/generator.h"

namespace autotune::codegen::cpu {

// The knob of an op's second site adds "_2" to the name, and so on.
std::string site_knob(std::string_view name, int site);

// Its values are sorted, and have the default among them.
Knob make_knob(std::string name, KnobKind kind, std::vector<std::int64_t> values, std::int64_t initial);

class Choices {
 public:
  explicit Choices(const Config& answers) : answers_(answers) {}

  // Each answer gives other loops, and perhaps other questions.
  std::int64_t pick(const std::string& name, std::vector<std::int64_t> options, std::int64_t usual);
  // The loops stay as they are, so structures are compared at the usual size.
  std::int64_t size(const std::string& name, std::vector<std::int64_t> values, std::int64_t usual);

  // What was asked, with the answers as defaults.
  const std::vector<Knob>& picks() const { return picks_; }
  const std::vector<Knob>& sizes() const { return sizes_; }

 private:
  std::int64_t ask(std::vector<Knob>& asked, const std::string& name, std::vector<std::int64_t> values,
                   std::int64_t usual) const;

  const Config& answers_;
  std::vector<Knob> picks_;
  std::vector<Knob> sizes_;
};

}  // namespace autotune::codegen::cpu
