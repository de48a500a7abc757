// Which op a label stands for. A label's folder has a file for each claim to it, and one rule says which
// claims stand. Readers apply it as writers do, so they need no lock, and a crash between two steps does no
// harm.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/store.h"
#include "runtime/system/files.h"

namespace autotune::names {

// Throws BadInput, with the candidates, if the claims that stand are for different ops.
std::optional<NamedOp> find(const std::string& root, std::string_view label);

// The hashes of what the op answers to: its name, `alias` and its file's name.
std::vector<std::string> labels_of(const NamedOp& op, std::string_view alias);

// Those that stand, oldest first. `label` is a hash, here and below.
std::vector<NamedOp> claims_to(const std::string& root, const std::string& label);

inline constexpr std::int64_t kOverruleAll = -1;
inline constexpr std::int64_t kOverruleNone = INT64_MAX;

// Adds the op's claim, unless a later one replaces it, and removes those that it replaces. It counts as later
// than any claim made after `overrules_after`. Writes nothing if it stands already. Throws Unavailable.
void claim(const std::string& root, const std::string& label, NamedOp op, std::int64_t overrules_after,
           Access access = Access::Private);

}  // namespace autotune::names
