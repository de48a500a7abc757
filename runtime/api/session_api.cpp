// <autotune/session.h>
#include <autotune/session.h>

#include <deque>
#include <random>

#include "runtime/api/c_calls.h"
#include "runtime/kernel/dlpack_types.h"
#include "runtime/session/session.h"
#include "runtime/system/cpu.h"
#include "runtime/text/words.h"

struct AutotuneSession {
  AutotuneSession(const std::string& path, std::string_view bytes, const autotune::SessionSettings& settings)
      : session(path, bytes, settings) {
    const autotune::Outline& outline = session.outline();
    for (const autotune::Declaration& input : outline.inputs) inputs.push_back(describe(input, false));
    for (const autotune::Declaration& input : outline.defaults) inputs.push_back(describe(input, true));
    for (const autotune::Declaration& output : outline.outputs) outputs.push_back(describe(output, false));
  }

  AutotuneValueInfo describe(const autotune::Declaration& declared, bool has_default) {
    std::vector<int64_t>& shape = shapes.emplace_back();
    std::vector<const char*>& names = size_names.emplace_back();
    for (const autotune::DeclaredSize& size : declared.shape) {
      shape.push_back(size.size);
      names.push_back(size.name.c_str());
    }
    const std::optional<autotune::DType> dtype = autotune::parse_dtype(declared.dtype);
    return {declared.name.c_str(),
            dtype ? autotune::to_dlpack(*dtype) : DLDataType{},
            declared.has_rank ? static_cast<int32_t>(shape.size()) : -1,
            shape.data(),
            names.data(),
            has_default ? 1 : 0};
  }

  autotune::Session session;
  std::deque<std::vector<int64_t>> shapes;
  std::deque<std::vector<const char*>> size_names;
  std::vector<AutotuneValueInfo> inputs, outputs;
};

namespace autotune {
namespace {

SessionSettings settings_of(const AutotuneSessionOptions* options) {
  const AutotuneSessionOptions given = read_options(options);
  if (given.threads < 0) bad_input("`threads` cannot be negative");
  SessionSettings settings{.store = given.store != nullptr ? given.store : "",
                           .threads = given.threads > 0 ? given.threads : usable_cores(),
                           .seed = given.seed != nullptr ? *given.seed : std::random_device()()};
  if (given.command != nullptr) settings.command = given.command;
  return settings;
}

struct ManagedArray {
  Array array;
  DLManagedTensor managed{array.tensor(), this, [](DLManagedTensor* self) {
                            delete static_cast<ManagedArray*>(self->manager_ctx);
                          }};
};

std::string name_at(const char* const* names, std::size_t index, const char* list) {
  return &required((&required(names, list))[index], list);
}

}  // namespace
}  // namespace autotune

AutotuneStatus autotune_session_open(const char* path, const AutotuneSessionOptions* options,
                                     AutotuneSession** session) {
  return autotune::guarded([&] {
    autotune::required(session, "session") = nullptr;
    if (autotune::required(path, "path") == '\0') autotune::bad_input("`path` is empty");
    *session = new AutotuneSession(path, {}, autotune::settings_of(options));
  });
}

AutotuneStatus autotune_session_open_bytes(const void* model, size_t bytes,
                                           const AutotuneSessionOptions* options, AutotuneSession** session) {
  return autotune::guarded([&] {
    autotune::required(session, "session") = nullptr;
    const char* first = &autotune::required(static_cast<const char*>(model), "model");
    *session = new AutotuneSession("", {first, bytes}, autotune::settings_of(options));
  });
}

void autotune_session_close(AutotuneSession* session) { delete session; }

const AutotuneValueInfo* autotune_session_input(const AutotuneSession* session, size_t index) {
  return session != nullptr && index < session->inputs.size() ? &session->inputs[index] : nullptr;
}

const AutotuneValueInfo* autotune_session_output(const AutotuneSession* session, size_t index) {
  return session != nullptr && index < session->outputs.size() ? &session->outputs[index] : nullptr;
}

AutotuneStatus autotune_session_run(AutotuneSession* session, const char* const* input_names,
                                    const DLTensor* inputs, size_t input_count,
                                    const char* const* output_names, DLManagedTensor** outputs,
                                    size_t output_count) {
  using namespace autotune;
  return guarded([&] {
    std::fill_n(&required(outputs, "outputs"), output_count, nullptr);
    const std::vector<AutotuneValueInfo>& declared = required(session, "session").outputs;
    if (output_count == 0 || (output_names == nullptr && output_count > declared.size()))
      bad_input("the model has {} outputs, and {} are asked for", declared.size(), output_count);
    Values values;
    for (std::size_t i = 0; const DLTensor& tensor : tensor_list(inputs, input_count, "inputs")) {
      const std::string name = name_at(input_names, i++, "input_names");
      if (!values.emplace(name, Array::view(tensor, name)).second)
        bad_input("input {} is given twice", quote_name(name));
    }
    std::vector<std::string> names(output_count);
    for (std::size_t i = 0; i < output_count; ++i)
      names[i] = output_names != nullptr ? name_at(output_names, i, "output_names") : declared[i].name;
    std::vector<std::unique_ptr<ManagedArray>> results;
    for (Array& array : session->session.run(names, std::move(values)))
      results.emplace_back(new ManagedArray{std::move(array)});
    for (std::size_t i = 0; i < output_count; ++i) outputs[i] = &results[i].release()->managed;
  });
}
