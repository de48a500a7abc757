#include "driver/workers/clang/features.h"

#include <clang/Basic/TargetInfo.h>
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/CompilerInstance.h>
#include <llvm-c/Disassembler.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/TargetParser/Host.h>

#include "runtime/system/cpu.h"

namespace autotune::driver {
namespace {

// What can be told of machine code that may have come from assembly or from an archive.
struct Encodings {
  bool asks_processor = false;  // with CPUID, so it chooses what it runs
  bool has_sse4 = false, has_vex = false, has_evex = false;

  void add(llvm::StringRef instruction) {
    const llvm::StringRef bytes = instruction.drop_while([](char byte) {
      const bool is_rex = (byte & 0xF0) == 0x40;
      return is_rex || llvm::StringRef("\x26\x2E\x36\x3E\x64\x65\x66\x67\xF0\xF2\xF3").contains(byte);
    });
    asks_processor |= bytes == "\x0F\xA2";
    has_sse4 |=
        bytes.starts_with("\x0F\x38") || bytes.starts_with("\x0F\x3A") || bytes.starts_with("\x0F\xB8");
    has_vex |= bytes.starts_with("\xC4") || bytes.starts_with("\xC5");
    has_evex |= bytes.starts_with("\x62");
  }
};

Encodings encodings_of(const llvm::object::ObjectFile& library) {
  Encodings found;
  const std::unique_ptr<void, void (*)(void*)> decoder(
      LLVMCreateDisasm(llvm::sys::getProcessTriple().c_str(), nullptr, 0, nullptr, nullptr),
      LLVMDisasmDispose);
  for (const llvm::object::SectionRef& section : library.sections()) {
    if (!decoder || !section.isText()) continue;
    std::string code = llvm::expectedToOptional(section.getContents()).value_or("").str();
    for (std::size_t at = 0; at < code.size() && !found.asks_processor;) {
      char text[1];
      const std::size_t length = LLVMDisasmInstruction(
          decoder.get(), reinterpret_cast<std::uint8_t*>(&code[at]), code.size() - at, at, text, sizeof text);
      found.add(llvm::StringRef(code).substr(at, length));
      at += std::max<std::size_t>(length, 1);
    }
  }
  return found;
}

}  // namespace

class FeatureFinder::Action : public clang::EmitObjAction {
 public:
  explicit Action(FeatureFinder& finder) : finder_(finder) {}

 protected:
  void EndSourceFileAction() override {
    EmitObjAction::EndSourceFileAction();
    for (const auto& [name, is_on] : getCompilerInstance().getTarget().getTargetOpts().FeatureMap) {
      if (is_on) finder_.allowed_.insert(name.str());
    }
    const std::unique_ptr<llvm::Module> module = takeModule();
    if (!module) return;
    for (const llvm::Function& function : *module) {
      if (function.isDeclaration()) continue;
      for (llvm::StringRef feature :
           llvm::split(function.getFnAttribute("target-features").getValueAsString(), ',')) {
        if (feature.consume_front("+") && !finder_.allowed_.contains(feature.str()))
          finder_.of_function_[function.getName().str()].insert(feature.str());
      }
    }
  }

 private:
  FeatureFinder& finder_;
};

std::unique_ptr<clang::FrontendAction> FeatureFinder::emit_object() {
  return std::make_unique<Action>(*this);
}

CompiledFeatures FeatureFinder::of_library(const CompileJob& job) const {
  CompiledFeatures found{true, {allowed_.begin(), allowed_.end()}};
  // Generated code has only what its flags allow.
  if (!job.link_cxx_library || !job.foreign_triple.empty() || host_cpu().architecture != "x86-64")
    return found;
  const auto file = llvm::expectedToOptional(llvm::object::ObjectFile::createObjectFile(job.library));
  if (!file) return {};
  const Encodings encodings = encodings_of(*file->getBinary());
  if (encodings.asks_processor) return found;

  std::set<std::string> used;
  // The linker has dropped the functions that this config does not call.
  for (const llvm::object::SymbolRef& symbol : file->getBinary()->symbols()) {
    const auto own = of_function_.find(llvm::expectedToOptional(symbol.getName()).value_or("").str());
    if (own != of_function_.end()) used.insert(own->second.begin(), own->second.end());
  }
  // An encoding that no feature so far accounts for stands for its whole level.
  const auto has = [&](const char* feature) { return allowed_.contains(feature) || used.contains(feature); };
  const char* level = encodings.has_evex && !has("avx512f")                             ? "x86-64-v4"
                      : encodings.has_vex && !has("avx") && !has("bmi") && !has("bmi2") ? "x86-64-v3"
                      : encodings.has_sse4 && !has("ssse3") && !has("popcnt")           ? "x86-64-v2"
                                                                                        : "x86-64";
  for (const std::string& feature : cpu_level_features(level).value_or(std::vector<std::string>()))
    used.insert(feature);
  found.used.assign(used.begin(), used.end());
  return found;
}

}  // namespace autotune::driver
