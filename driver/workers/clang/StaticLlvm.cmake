# Gives the Clang worker all that it needs of LLVM, so that it runs where none is installed.
file(GLOB archives ${AUTOTUNE_LLVM_ROOT}/lib/libclang[A-Z]*.a ${AUTOTUNE_LLVM_ROOT}/lib/libLLVM[A-Za-z]*.a)
list(FILTER archives EXCLUDE REGEX "Tidy|BOLT")
set(llvm_libraries ${AUTOTUNE_lldELF_LIBRARY} ${AUTOTUNE_lldCommon_LIBRARY} ${archives})

# LLD registers every back end, and the linker would then take them all from their archives.
file(STRINGS ${AUTOTUNE_LLVM_ROOT}/include/llvm/Config/Targets.def back_ends REGEX "^LLVM_TARGET\\(")
list(TRANSFORM back_ends REPLACE "LLVM_TARGET\\((.*)\\).*" "\\1")
list(REMOVE_ITEM back_ends X86 AArch64)
set(text "#include <llvm/Passes/PassPlugin.h>\n")
string(APPEND text "llvm::PassPluginLibraryInfo getPollyPluginInfo() {\n"
       "  return {LLVM_PLUGIN_API_VERSION, \"Polly\", \"absent\", [](llvm::PassBuilder&) {}};\n}\n")
foreach(back_end IN LISTS back_ends)
  foreach(part Target TargetInfo TargetMC AsmPrinter AsmParser Disassembler)
    string(APPEND text "extern \"C\" void LLVMInitialize${back_end}${part}() {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT llvm_left_out.cpp CONTENT "@text@" @ONLY)
target_sources(autotune-clang-worker PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/llvm_left_out.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/llvm_left_out.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(REAL_PATH ${resource_folder}/include own_headers)
install(DIRECTORY ${own_headers}/ DESTINATION libexec/autotune/clang/include)
set(resource_folder clang)
set(clang_library "")
