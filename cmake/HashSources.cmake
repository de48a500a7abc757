# Run with -P: writes OUTPUT, which defines driver::generator_identity() as a hash of FILES (split by |).
string(REPLACE "|" ";" files "${FILES}")
set(hashes "")
foreach(file IN LISTS files)
  file(SHA256 "${file}" hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 identity "${hashes}")
file(WRITE "${OUTPUT}" "#include \"driver/toolchain/generator_identity.h\"
const char* autotune::driver::generator_identity() { return \"${identity}\"; }
")
