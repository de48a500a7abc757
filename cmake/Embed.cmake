# Run with -P: writes OUTPUT, which defines codegen::embedded_headers() over FILES (name=path, split by |).
string(REPLACE "|" ";" files "${FILES}")
set(entries "")
foreach(entry IN LISTS files)
  string(REGEX MATCH "^([^=]+)=(.*)$" _ "${entry}")
  file(READ "${CMAKE_MATCH_2}" text)
  string(APPEND entries "{\"${CMAKE_MATCH_1}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"codegen/emit/embedded_headers.h\"
namespace autotune::codegen {
std::span<const EmbeddedHeader> embedded_headers() {
static constexpr EmbeddedHeader kHeaders[] = {
${entries}};
return kHeaders;
}
}
")
