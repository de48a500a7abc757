#include "driver/results/summary.h"

#include <nlohmann/json.hpp>

namespace autotune::driver {

void write_summary(const ModelSummary& summary, nlohmann::ordered_json& object) {
  object["nodes"] = summary.nodes;
  object["left_out"] = summary.left_out;
  auto& pieces = object["pieces"] = nlohmann::ordered_json::array();
  for (const PieceSummary& piece : summary.pieces) {
    pieces.push_back({{"name", piece.name},
                      {"op_id", piece.op_id},
                      {"calls", piece.calls},
                      {"default_ns", piece.default_ns},
                      {"best_ns", piece.best_ns},
                      {"seconds", piece.seconds},
                      {"pending", piece.pending}});
  }
}

ModelSummary read_summary(const nlohmann::ordered_json& object) {
  const auto time = [](const nlohmann::ordered_json& value) {
    return value.is_number() ? value.get<double>() : NAN;
  };
  ModelSummary summary{.nodes = object.at("nodes"), .left_out = object.at("left_out")};
  for (const nlohmann::ordered_json& piece : object.at("pieces")) {
    summary.pieces.push_back({piece.at("name"), piece.at("op_id"), piece.at("calls"),
                              time(piece.at("default_ns")), time(piece.at("best_ns")), piece.at("seconds"),
                              piece.at("pending")});
  }
  return summary;
}

}  // namespace autotune::driver
