#include "runtime/system/imports.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <span>

namespace autotune {
namespace {

using Functions = std::initializer_list<std::string_view>;

bool imports_any(const dl_phdr_info& object, const Elf64_Dyn* entry, Functions functions) {
  std::array<Elf64_Xword, DT_NUM> values{};
  for (; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag > 0 && entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
  }
  // The loader makes these absolute, except where the section is read-only.
  const auto address = [&](int tag) {
    const Elf64_Addr absolute = values[tag] + (values[tag] < object.dlpi_addr ? object.dlpi_addr : 0);
    return reinterpret_cast<const void*>(absolute);  // NOLINT(performance-no-int-to-ptr)
  };
  const auto is_wanted = [&](const Elf64_Rela& relocation) {
    if (ELF64_R_SYM(relocation.r_info) == STN_UNDEF) return false;
    const Elf64_Sym& symbol =
        static_cast<const Elf64_Sym*>(address(DT_SYMTAB))[ELF64_R_SYM(relocation.r_info)];
    const std::string_view name = static_cast<const char*>(address(DT_STRTAB)) + symbol.st_name;
    return symbol.st_shndx == SHN_UNDEF && std::ranges::count(functions, name) > 0;
  };
  const auto lists_one = [&](int table, int bytes) {
    return std::ranges::any_of(
        std::span(static_cast<const Elf64_Rela*>(address(table)), values[bytes] / sizeof(Elf64_Rela)),
        is_wanted);
  };
  return lists_one(DT_JMPREL, DT_PLTRELSZ) || lists_one(DT_RELA, DT_RELASZ);
}

int visit_object(dl_phdr_info* object, std::size_t /*size*/, void* functions) {
  const bool is_program = *object->dlpi_name == '\0';
  for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* dynamic = reinterpret_cast<const Elf64_Dyn*>(object->dlpi_addr + segment.p_vaddr);
    if ((is_program || dynamic != _DYNAMIC) &&
        imports_any(*object, dynamic, *static_cast<Functions*>(functions)))
      return 1;
  }
  return 0;
}

}  // namespace

bool is_imported_by_others(Functions functions) { return dl_iterate_phdr(visit_object, &functions) != 0; }

}  // namespace autotune
