// From a file to an op. The content says which format it is, never the file's name.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "codegen/graph/expansions.h"
#include "driver/core/buckets.h"
#include "driver/core/settings.h"
#include "driver/workload/workload.h"
#include "runtime/store/store.h"

namespace autotune::driver {

// Inputs that the user has already given, by name: a reader may need shape-like ones as constants.
using GivenInputs = std::map<std::string, Tensor>;

// `path` may be a pipe, or "-" for standard input. An op with no name takes its file's. A symbol with no
// declared range gets one that holds `dims`. A kernel spec is read with the store and the compile options
// of `settings`. Throws BadInput.
std::unique_ptr<Workload> read_op(const std::string& path, const GivenInputs& given = {},
                                  const Dims& dims = {}, const Settings& settings = {});

// The two halves of read_op().
std::string read_op_bytes(const std::string& path);
// `path` names the text in messages, and says where the files that it refers to are.
std::unique_ptr<Workload> parse_op(std::string_view bytes, const std::string& path,
                                   const GivenInputs& given = {}, const Dims& dims = {},
                                   const Settings& settings = {},
                                   codegen::Expansions expansions = codegen::Expansions::Current);

// Makes an op again from its stored_source() and the values that ship with it. It reads no other file.
std::unique_ptr<Workload> restore_op(std::string_view stored_source,
                                     const std::vector<std::shared_ptr<const Tensor>>& values = {});
// The same for a manifest's op, whose values are in the store. Throws WorkFailed if one is damaged.
std::unique_ptr<Workload> restore_op(const Store& store, const StoredOp& op);

}  // namespace autotune::driver
