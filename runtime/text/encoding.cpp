#include "runtime/text/encoding.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include "runtime/base/error.h"

namespace autotune {

std::string to_utf8(std::string bytes, std::string_view source_name) {
  rapidjson::MemoryStream raw(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> characters(raw);
  if (characters.GetType() == rapidjson::kUTF8) return std::move(bytes.erase(0, characters.HasBOM() ? 3 : 0));
  struct Sink {
    void Put(char byte) { text += byte; }
    std::string text;
  } sink;
  while (characters.Peek() != 0 || raw.Tell() < bytes.size()) {
    unsigned code = 0;
    if (!rapidjson::AutoUTF<unsigned>::Decode(characters, &code))
      bad_input("{}: this is not text, at byte {}", source_name, raw.Tell());
    rapidjson::UTF8<>::Encode(sink, code);
  }
  return std::move(sink.text);
}

}  // namespace autotune
