// Matrix products.
#include <algorithm>

#include "driver/onnx/ops.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

Results gemm_op(Call& c) {
  c.ignore({"broadcast"});
  const auto operand = [&](std::size_t i, std::string_view transposed) {
    if (i == 1 || c.opset < 29) require_rank(c[i], 2, 2);
    return c.flag(transposed) && c[i].rank() > 1 ? c.b.transpose(c[i], -2, -1) : c[i];
  };
  const auto scaled = [&](const Value& x, double factor) { return factor == 1 ? x : c.b.mul(x, factor); };
  const Value left = operand(0, "transA"), right = operand(1, "transB");
  Value result = scaled(c.b.matmul(left, right), c.real("alpha", 1));
  if (const double beta = c.real("beta", 1); c.has_input(2) && beta != 0) {
    result = c.b.add(result, c.b.expand(scaled(c[2], beta), result.shape()));
  }
  return c.b.promote(result, c[0].dtype());
}

// An operand of Einsum, with a letter for each dimension. Those of an ellipsis are control characters.
struct Term {
  Value value;
  std::string letters;

  Size size(char letter) const { return value.shape()[letters.find(letter)]; }
};

bool has_letter(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

std::string ellipsis_letters(std::int64_t count) {
  std::string letters;
  for (; count > 0; --count) letters += static_cast<char>(count);
  return letters;
}

std::string spell_out(std::string letters, const std::string& ellipsis) {
  const std::size_t dots = letters.find("...");
  if (dots != std::string::npos) letters.erase(dots, 3);
  if (!std::ranges::all_of(ascii_lower(letters), [](char c) { return c >= 'a' && c <= 'z'; })) {
    bad_input("the equation has the term {}", quote_name(letters));
  }
  return dots == std::string::npos ? letters : letters.insert(dots, ellipsis);
}

Term arranged(Call& c, const Term& term, const std::string& order) {
  Axes dims;
  for (const char letter : order) dims.push_back(static_cast<std::int64_t>(term.letters.find(letter)));
  return {c.b.permute(term.value, dims), order};
}

// A letter that a term has twice picks a diagonal.
Term without_repeats(Call& c, Term term) {
  for (std::size_t second = term.letters.size(); second-- > 0;) {
    const std::size_t first = term.letters.find(term.letters[second]);
    if (first == second) continue;
    Shape shape = term.value.shape();
    if (shape[first] != shape[second])
      bad_input("a repeated letter of {} has two sizes", term.value.describe());
    shape[second] = 1;
    const Value index = along_axis(c, c.b.arange(shape[first]), static_cast<int>(first), term.value.rank());
    const Value diagonal =
        c.b.gather(term.value, static_cast<std::int64_t>(second), c.b.expand(index, shape));
    shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(second));
    term = {c.b.reshape(diagonal, shape), term.letters.erase(second, 1)};
  }
  return term;
}

Term keeping_only(Call& c, const Term& term, const std::string& needed) {
  Axes summed;
  std::string kept;
  for (int dim = 0; dim < term.letters.size(); ++dim) {
    has_letter(needed, term.letters[dim]) ? kept.push_back(term.letters[dim]) : summed.push_back(dim);
  }
  if (summed.empty()) return term;
  return {c.b.promote(c.b.reduce(Primitive::Sum, term.value, summed), term.value.dtype()), kept};
}

// One batched product, which sums over the shared letters that nothing later needs.
Term contract(Call& c, Term a, Term b, const std::string& needed) {
  a = keeping_only(c, a, needed + b.letters);
  b = keeping_only(c, b, needed + a.letters);
  std::string batch, rows, inner, columns;
  for (const char letter : a.letters) {
    (!has_letter(b.letters, letter) ? rows : has_letter(needed, letter) ? batch : inner) += letter;
  }
  std::ranges::copy_if(b.letters, std::back_inserter(columns),
                       [&](char letter) { return !has_letter(a.letters, letter); });
  const auto as_matrices = [&](const Term& term, const Term& other, const std::string& down,
                               const std::string& across) {
    const Term ordered = arranged(c, term, batch + down + across);
    Shape shape = ordered.value.shape();
    for (const char letter : inner) {
      if (term.size(letter) == 1) shape[ordered.letters.find(letter)] = other.size(letter);
    }
    const auto middle = shape.end() - std::ssize(across), begin = middle - std::ssize(down);
    Shape matrices(shape.begin(), begin);
    matrices.insert(matrices.end(), {element_count({begin, middle}), element_count({middle, shape.end()})});
    return c.b.reshape(c.b.expand(ordered.value, shape), matrices);
  };
  const Value left = as_matrices(a, b, rows, inner), right = as_matrices(b, a, inner, columns);
  const Value product = inner.empty() ? c.b.mul(left, right) : c.b.matmul(left, right);
  Shape shape = sizes_of(product, 0, static_cast<int>(batch.size()));
  for (const char letter : rows) shape.push_back(a.size(letter));
  for (const char letter : columns) shape.push_back(b.size(letter));
  return {c.b.reshape(product, shape), batch + rows + columns};
}

Results einsum_op(Call& c) {
  std::string equation = c.text("equation", "");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string left_side = equation.substr(0, arrow) + ",";
  if (std::ranges::count(left_side, ',') != c.input_count())
    bad_input("the equation needs a term for each input");

  std::vector<Term> terms;
  std::string all_letters, longest_ellipsis;
  for (std::size_t begin = 0; begin < left_side.size(); begin = left_side.find(',', begin) + 1) {
    const std::string text = left_side.substr(begin, left_side.find(',', begin) - begin);
    const Value& value = c[terms.size()];
    const std::string ellipsis = ellipsis_letters(value.rank() - std::ssize(spell_out(text, "")));
    const std::string letters = spell_out(text, ellipsis);
    if (letters.size() != value.rank())
      bad_input("the term {} does not fit {}", quote_name(text), value.describe());
    longest_ellipsis = std::max(longest_ellipsis, ellipsis);
    all_letters += letters;
    terms.push_back(without_repeats(c, {value, letters}));
  }
  std::string output =
      arrow == std::string::npos ? longest_ellipsis : spell_out(equation.substr(arrow + 2), longest_ellipsis);
  for (char letter = 'A'; letter <= 'z' && arrow == std::string::npos; ++letter) {
    if (std::ranges::count(all_letters, letter) == 1) output += letter;
  }
  if (!std::ranges::all_of(output, [&](char letter) { return has_letter(all_letters, letter); })) {
    bad_input("the equation's result has a letter that no input has");
  }

  Term result = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (std::size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].letters;
    result = contract(c, result, terms[i], needed);
  }
  return arranged(c, keeping_only(c, result, output), output).value;
}

constexpr OpEntry kProductOps[] = {
    {"MatMul", 2, [](Call& c) -> Results { return c.b.matmul(c[0], c[1]); }},
    {"Gemm", 3, gemm_op},
    {"Einsum", 64, einsum_op},
};

}  // namespace

std::span<const OpEntry> product_ops() { return kProductOps; }

}  // namespace autotune::driver::onnx
