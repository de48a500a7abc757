// The ops of the JSON form: their operands, their keys, and what each builds.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "codegen/graph/builder.h"
#include "codegen/graph/json_fields.h"

namespace autotune::codegen {

using JsonOperands = std::vector<std::optional<Value>>;  // null leaves an optional operand out

// Throws BadInput for an unknown op or key, or the wrong number of operands.
Value build_json_op(GraphBuilder& builder, std::string_view op, const JsonOperands& operands,
                    const JsonFields& node);

// A JSON number, a boolean, "inf", "-inf" or "nan".
std::optional<Value> json_number(const nlohmann::ordered_json& value);

}  // namespace autotune::codegen
