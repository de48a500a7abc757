#include "runtime/load/abi_check.h"

#include <autotune/kernel_abi.h>
#include <elf.h>
#include <fmt/core.h>

#include <cstdint>
#include <cstring>

#include "runtime/system/cpu.h"

namespace autotune {
namespace {

constexpr std::string_view kDescriptorPrefix = "autotune_kernel_v";
static_assert(std::string_view(AUTOTUNE_KERNEL_SYMBOL).starts_with(kDescriptorPrefix));

std::string_view part_of(std::string_view bytes, std::uint64_t offset, std::uint64_t size = UINT64_MAX) {
  return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

// All zeros if it is not there.
template <typename Record>
Record record_at(std::string_view table, std::uint64_t index) {
  Record record{};
  if (index < table.size() / sizeof record)
    std::memcpy(&record, table.data() + index * sizeof record, sizeof record);
  return record;
}

}  // namespace

std::optional<int> declared_abi_version(std::string_view library) {
  const auto header = record_at<Elf64_Ehdr>(library, 0);
  if (!library.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) return std::nullopt;
  const std::string_view sections = part_of(library, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const auto section = [&](std::uint64_t index) { return record_at<Elf64_Shdr>(sections, index); };
  const auto contents = [&](const Elf64_Shdr& one) {
    return one.sh_type == SHT_NOBITS ? std::string_view() : part_of(library, one.sh_offset, one.sh_size);
  };
  std::optional<int> version;
  for (int index = 0; index < header.e_shnum; ++index) {
    if (section(index).sh_type != SHT_DYNSYM) continue;
    const std::string_view symbols = contents(section(index));
    const std::string_view names = contents(section(section(index).sh_link));
    for (std::size_t i = 0; i < symbols.size() / sizeof(Elf64_Sym); ++i) {
      const auto symbol = record_at<Elf64_Sym>(symbols, i);
      if (!part_of(names, symbol.st_name).starts_with(kDescriptorPrefix)) continue;
      const Elf64_Shdr home = section(symbol.st_shndx);
      const std::string_view descriptor = part_of(contents(home), symbol.st_value - home.sh_addr);
      // A later library may offer several descriptors, and then ours counts.
      if (descriptor.size() >= sizeof(autotune_i32) && version != AUTOTUNE_KERNEL_ABI_VERSION)
        version = record_at<autotune_i32>(descriptor, 0);
    }
  }
  return version;
}

std::string why_abi_is_unknown(std::string_view library) {
  const int version = declared_abi_version(library).value_or(AUTOTUNE_KERNEL_ABI_VERSION);
  if (version == AUTOTUNE_KERNEL_ABI_VERSION) return "";
  return fmt::format("has ABI version {}, and this release calls version {}", version,
                     AUTOTUNE_KERNEL_ABI_VERSION);
}

std::string why_architecture_differs(std::string_view library) {
  const int machine = library.starts_with(ELFMAG) ? record_at<Elf64_Ehdr>(library, 0).e_machine : EM_NONE;
  const std::string_view its = machine == EM_X86_64 ? "x86-64" : machine == EM_AARCH64 ? "aarch64" : "";
  const std::string& ours = host_cpu().architecture;
  return its.empty() || its == ours ? "" : fmt::format("is for {}, and this machine is {}", its, ours);
}

}  // namespace autotune
