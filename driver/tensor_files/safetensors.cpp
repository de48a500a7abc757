#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "driver/tensor_files/formats.h"
#include "driver/tensor_files/tensor_files.h"
#include "runtime/base/error.h"
#include "runtime/text/quoting.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

// In the order of DType.
constexpr std::string_view kSafetensorsCodes[] = {"F64", "F32", "F16",  "BF16", "I64", "I32", "I16",
                                                  "I8",  "U8",  "BOOL", "U16",  "U32", "U64"};
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::size_t kLengthBytes = 8;

struct SafetensorsEntry {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  NamedTensor named;
};

nlohmann::json parse_safetensors_header(std::string_view text, std::string_view origin) {
  constexpr int kMaxDepth = 16;
  std::set<std::string> names;
  const auto watch = [&](int depth, nlohmann::json::parse_event_t event, const nlohmann::json& value) {
    if (depth > kMaxDepth) bad_input("{}: the header nests deeper than {} levels", origin, kMaxDepth);
    if (depth == 1 && event == nlohmann::json::parse_event_t::key &&
        !names.insert(value.get<std::string>()).second) {
      bad_input("{}: two tensors are named {}", origin, quote_name(value.get<std::string>()));
    }
    return true;
  };
  nlohmann::json header = nlohmann::json::parse(text, watch, /*allow_exceptions=*/false);
  if (!header.is_object()) bad_input("{}: the .safetensors header is not a JSON object", origin);
  return header;
}

std::vector<std::int64_t> size_list(const nlohmann::json& fields, const char* key, std::string_view subject) {
  const auto is_size = [](const nlohmann::json& item) {
    return item.is_number_unsigned() && item.get<std::uint64_t>() <= INT64_MAX;
  };
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    bad_input("{}: '{}' must be a list of whole numbers, none negative", subject, key);
  }
  return list->get<std::vector<std::int64_t>>();
}

SafetensorsEntry read_entry(const std::string& name, const nlohmann::json& fields, std::size_t data_bytes,
                            std::string_view origin) {
  const std::string subject = fmt::format("{}: tensor {}", origin, quote_name(name));
  const auto dtype = fields.find("dtype");
  if (dtype == fields.end() || !dtype->is_string()) bad_input("{} has no dtype", subject);
  const auto* code = std::ranges::find(kSafetensorsCodes, dtype->get<std::string>());
  if (code == std::end(kSafetensorsCodes)) {
    bad_input("{}: the dtype {} is not supported", subject, quote_name(dtype->get<std::string>()));
  }
  Tensor tensor{
      static_cast<DType>(code - std::begin(kSafetensorsCodes)), size_list(fields, "shape", subject), {}};
  const std::int64_t bytes = checked_byte_count(tensor.dtype, tensor.shape, subject);
  const std::vector<std::int64_t> offsets = size_list(fields, "data_offsets", subject);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    bad_input("{}: its shape needs {} bytes, which 'data_offsets' does not span", subject, bytes);
  }
  if (offsets[1] > data_bytes) {
    bad_input("{}: the file is cut short: the tensor ends at byte {} of {}", subject, offsets[1], data_bytes);
  }
  return {offsets[0], offsets[1], {name, std::move(tensor)}};
}

}  // namespace

std::vector<NamedTensor> parse_safetensors(std::string_view bytes, std::string_view origin) {
  if (bytes.size() < kLengthBytes) bad_input("{}: too short to be a .safetensors file", origin);
  const std::uint64_t header_bytes = little_endian_number(bytes.substr(0, kLengthBytes));
  if (header_bytes > kMaxHeaderBytes)
    bad_input("{}: the header is past the limit of {} bytes", origin, kMaxHeaderBytes);
  if (header_bytes > bytes.size() - kLengthBytes) {
    bad_input("{}: the file is cut short: its header needs {} bytes, and {} are left", origin, header_bytes,
              bytes.size() - kLengthBytes);
  }
  const nlohmann::json header = parse_safetensors_header(bytes.substr(kLengthBytes, header_bytes), origin);
  const std::string_view data = bytes.substr(kLengthBytes + header_bytes);

  std::vector<SafetensorsEntry> entries;
  for (auto item = header.begin(); item != header.end(); ++item) {
    if (item.key() != kMetadataKey) entries.push_back(read_entry(item.key(), *item, data.size(), origin));
  }
  std::sort(entries.begin(), entries.end(), [](const SafetensorsEntry& a, const SafetensorsEntry& b) {
    return std::tie(a.begin, a.end, a.named.name) < std::tie(b.begin, b.end, b.named.name);
  });
  std::vector<NamedTensor> tensors;
  std::int64_t used = 0;
  for (SafetensorsEntry& entry : entries) {
    // Overlaps would also let a small file claim any amount of memory.
    if (entry.begin < used && entry.end > entry.begin) {
      bad_input("{}: tensor {} overlaps another", origin, quote_name(entry.named.name));
    }
    used = std::max(used, entry.end);
    const auto* first = reinterpret_cast<const std::byte*>(data.data());
    entry.named.tensor.bytes.assign(first + entry.begin, first + entry.end);
    normalise_bools(entry.named.tensor);
    tensors.push_back(std::move(entry.named));
  }
  return tensors;
}

std::string safetensors_header(const std::vector<NamedTensor>& tensors) {
  nlohmann::json header = nlohmann::json::object();
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (name == kMetadataKey || header.contains(name)) {
      bad_input("a .safetensors file cannot hold another entry named {}", quote_name(name));
    }
    header[name] = {{"dtype", kSafetensorsCodes[static_cast<int>(tensor.dtype)]},
                    {"shape", tensor.shape},
                    {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string text = json_text(header);
  text.append(-text.size() % kLengthBytes, ' ');
  std::string length;
  for (std::size_t i = 0; i < kLengthBytes; ++i) length += static_cast<char>(text.size() >> (8 * i) & 0xff);
  return length + text;
}

}  // namespace autotune::driver
