#include <doctest/doctest.h>

#include <algorithm>
#include <set>

#include "codegen/fusion/cut_graph.h"
#include "codegen/fusion/partition.h"
#include "codegen/graph/builder.h"
#include "codegen/graph/op_id.h"

namespace autotune::codegen {
namespace {

using Ids = std::vector<int>;
using enum FusionRole;

TEST_CASE("a product takes its epilogue, and a norm takes the square that only it reads") {
  const std::vector<FusionNode> nodes{
      {Input, {}, 400},         {Constant, {}, 900},   {View, {1}, 900},     {Product, {0, 2}, 400},
      {Pointwise, {3, 0}, 400}, {Pointwise, {4}, 400}, {Reduction, {5}, 40}, {Pointwise, {4, 6}, 400, true}};
  const std::vector<Piece> pieces = partition(nodes);
  REQUIRE(pieces.size() == 2);
  CHECK(pieces[0].nodes == Ids{2, 3, 4});
  CHECK(pieces[0].inputs == Ids{1, 0});
  CHECK(pieces[0].outputs == Ids{4});
  CHECK(pieces[1].nodes == Ids{5, 6, 7});
}

TEST_CASE("attention is one op, unless its weights are wanted or it multiplies by a constant") {
  const auto piece_count = [](FusionRole values, bool keeps_weights) {
    const std::vector<FusionNode> nodes{{Input, {}, 400},
                                        {values, {}, 400},
                                        {Product, {0, 0}, 900},
                                        {Pointwise, {2}, 900},
                                        {Reduction, {3}, 900, keeps_weights},
                                        {Product, {4, 1}, 400, true}};
    return partition(nodes).size();
  };
  CHECK(piece_count(Input, false) == 1);
  CHECK(piece_count(Input, true) == 3);
  CHECK(piece_count(Constant, false) == 3);
}

TEST_CASE("nothing fuses across a foreign node, which gets the tensor under a view") {
  const std::vector<FusionNode> nodes{{Input, {}, 400},
                                      {Pointwise, {0}, 400},
                                      {View, {1}, 400},
                                      {Foreign, {2}, 400},
                                      {Pointwise, {1, 3}, 400, true}};
  const std::vector<Piece> pieces = partition(nodes);
  REQUIRE(pieces.size() == 3);
  CHECK(pieces[0].outputs == Ids{1});
  CHECK(pieces[1].nodes == Ids{3});
  CHECK(pieces[2].inputs == Ids{1, 3});
}

TEST_CASE("a prologue holds moves, and arithmetic only on constants") {
  const auto piece_count = [](FusionRole source, FusionRole work) {
    const std::vector<FusionNode> nodes{
        {Input, {}, 400}, {source, {}, 400}, {work, {1}, 400}, {Product, {0, 2}, 400, true}};
    return partition(nodes).size();
  };
  CHECK(piece_count(Input, Move) == 1);
  CHECK(piece_count(Constant, Pointwise) == 1);
  CHECK(piece_count(Input, Pointwise) == 2);
}

TEST_CASE("equal layers are cut into equal ops") {
  GraphBuilder b("layers");
  Value x = b.input("x", DType::F32, {b.symbol({"T", 1, 512}), 32});
  for (int layer = 0; layer < 4; ++layer) {
    const Value weight = b.input("w" + std::to_string(layer), DType::F32, {32, 32}, {.constant = true});
    x = b.layer_norm(b.add(x, b.gelu(b.matmul(x, weight))));
  }
  b.output("y", x);
  const CutGraph cut = cut_graph(b.finish());
  std::set<std::string> ids;
  for (const GraphPiece& piece : cut.pieces) ids.insert(op_id(piece.graph));
  CHECK(cut.pieces.size() == 8);
  CHECK(ids.size() == 2);
  CHECK(cut.pieces.back().outputs == Ids{5});
}

TEST_CASE("attention is one piece, unless its weights are wanted too") {
  for (const bool wants_weights : {false, true}) {
    GraphBuilder b("attention");
    const Value x = b.input("x", DType::F32, {4, 16, 8});
    const Value weights = b.softmax(b.mul(b.matmul(x, b.transpose(x, 1, 2)), 0.5), 2);
    b.output("y", b.matmul(weights, x));
    if (wants_weights) b.output("weights", weights);
    CHECK(cut_graph(b.finish()).pieces.size() == (wants_weights ? 3 : 1));
  }
}

}  // namespace
}  // namespace autotune::codegen
