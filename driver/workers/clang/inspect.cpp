// Reads signatures and structs from Clang's AST.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/Attr.h>
#include <clang/AST/DeclCXX.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/Basic/DiagnosticSema.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Lex/Preprocessor.h>
#include <llvm/ADT/StringExtras.h>

#include "driver/workers/clang/invocation.h"

namespace autotune::driver {
namespace {

using clang::QualType;
using llvm::dyn_cast;

constexpr llvm::StringLiteral kAskedPrefix = "autotune_function_";
constexpr int kMostErrors = 5;

bool has_attribute(const clang::Decl& decl, clang::attr::Kind kind) {
  return llvm::any_of(decl.attrs(),
                      [&](const clang::Attr* attribute) { return attribute->getKind() == kind; });
}

class AstReader : public clang::ASTConsumer {
 public:
  AstReader(const InspectJob& job, clang::Preprocessor& preprocessor, Inspection& found)
      : job_(job), preprocessor_(preprocessor), found_(found) {}

  void HandleTranslationUnit(clang::ASTContext& context) override {
    context_ = &context;
    const clang::TranslationUnitDecl& unit = *context.getTranslationUnitDecl();
    for (const clang::Decl* decl : unit.decls()) {
      const auto* alias = dyn_cast<clang::TypedefNameDecl>(decl);
      if (alias == nullptr || !alias->getName().starts_with("autotune_tiling")) continue;
      const clang::RecordDecl* record = alias->getUnderlyingType()->getAsRecordDecl();
      if (record != nullptr && tiling_ == nullptr) tiling_ = record->getDefinition();
    }
    for (const clang::Decl* decl : unit.decls()) {
      const clang::FunctionDecl* function = decl->getAsFunction();
      if (function != nullptr && file_of(*decl).starts_with(job_.user_folder))
        note_calls(function->getBody(), function->isMain());
    }
    if (tiling_ != nullptr) found_.tiling = describe(*tiling_);
    visit(unit);
    for (const std::string& name : job_.macros) {
      if (is_redefined(name)) found_.redefined_macros.push_back(name);
    }
  }

 private:
  std::string file_of(const clang::Decl& decl) const {
    const clang::SourceManager& sources = context_->getSourceManager();
    return sources.getFilename(sources.getExpansionLoc(decl.getLocation())).str();
  }

  // Ours is the first definition. One that follows an #undef is the source's own business.
  bool is_redefined(const std::string& name) const {
    const clang::MacroDirective* directive =
        preprocessor_.getLocalMacroDirectiveHistory(preprocessor_.getIdentifierInfo(name));
    for (; directive != nullptr && directive->getPrevious() != nullptr;
         directive = directive->getPrevious()) {
      if (directive->getPrevious()->getPrevious() == nullptr)
        return directive->getKind() == clang::MacroDirective::MD_Define;
    }
    return false;
  }

  void visit(const clang::DeclContext& scope) {
    for (const clang::Decl* decl : scope.decls()) {
      const auto* variable = dyn_cast<clang::VarDecl>(decl);
      if (variable != nullptr && variable->getIdentifier() != nullptr &&
          variable->getName().starts_with(kAskedPrefix)) {
        answer(*variable);
      } else if (!file_of(*decl).starts_with(job_.user_folder)) {
        continue;
      } else if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(decl)) {
        visit(*llvm::cast<clang::DeclContext>(decl));
      } else if (const clang::FunctionDecl* function = decl->getAsFunction()) {
        if (function->isThisDeclarationADefinition() && !function->isCXXClassMember())
          found_.functions.push_back(describe(*function));
      } else if (const auto* record = dyn_cast<clang::RecordDecl>(decl)) {
        if (record->isThisDeclarationADefinition()) found_.records.push_back(describe(*record));
      } else if (variable != nullptr && (has_attribute(*variable, clang::attr::CUDAConstant) ||
                                         has_attribute(*variable, clang::attr::CUDADevice))) {
        found_.device_variables.push_back({variable->getNameAsString(), describe(variable->getType())});
      }
    }
  }

  void note_calls(const clang::Stmt* statement, bool is_in_main) {
    if (statement == nullptr) return;
    const auto* call = dyn_cast<clang::CallExpr>(statement);
    if (const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr) {
      calls_[callee->getCanonicalDecl()] = call;
      if (!is_in_main) helpers_.insert(callee->getCanonicalDecl());
    }
    for (const clang::Stmt* part : statement->children()) note_calls(part, is_in_main);
  }

  // A variable counts by the constant that it starts with.
  std::string whole_constant(const clang::Expr* expression) const {
    const auto* named = dyn_cast<clang::DeclRefExpr>(expression->IgnoreParenImpCasts());
    const auto* variable = named != nullptr ? dyn_cast<clang::VarDecl>(named->getDecl()) : nullptr;
    if (variable != nullptr && variable->hasInit()) expression = variable->getInit();
    clang::Expr::EvalResult result;
    if (expression->isValueDependent() || !expression->EvaluateAsInt(result, *context_)) return "";
    return llvm::toString(result.Val.getInt(), 10);
  }

  std::vector<std::string> extents_of(QualType type) const {
    std::vector<std::string> extents;
    for (const clang::ArrayType* array = nullptr; (array = context_->getAsArrayType(type)) != nullptr;) {
      llvm::raw_string_ostream text(extents.emplace_back());
      const auto* varying = dyn_cast<clang::VariableArrayType>(array);
      if (const auto* fixed = dyn_cast<clang::ConstantArrayType>(array)) text << fixed->getZExtSize();
      if (varying != nullptr && varying->getSizeExpr() != nullptr)
        varying->getSizeExpr()->printPretty(text, nullptr, context_->getPrintingPolicy());
      type = array->getElementType();
    }
    return extents;
  }

  void add_members(QualType type, const Variable& outer, std::vector<Variable>& members) const {
    const clang::RecordDecl* record = has_layout(type) ? type->getAsRecordDecl() : nullptr;
    if (record == nullptr || record->isUnion()) return;
    for (const clang::FieldDecl* field : record->getDefinition()->fields()) {
      const Variable member{outer.name + field->getNameAsString(), describe(field->getType()),
                            field->hasInClassInitializer(),
                            outer.offset + static_cast<int>(context_->getFieldOffset(field) / CHAR_BIT)};
      if (member.type.form != CType::Form::Struct) {
        members.push_back(member);
      } else {
        add_members(field->getType(), {.name = member.name + ".", .offset = member.offset}, members);
      }
    }
  }

  Variable describe(const clang::ParmVarDecl& parameter, const clang::CallExpr* call) const {
    const QualType type = parameter.getType();
    Variable described{parameter.getNameAsString(), describe(type)};
    described.type.extents = extents_of(parameter.getOriginalType());
    if (!described.type.record_file.empty() && !described.type.is_tiling)
      add_members(type->getPointeeType().isNull() ? type : type->getPointeeType(), {}, described.members);
    if (call != nullptr && parameter.getFunctionScopeIndex() < call->getNumArgs())
      described.passed_value = whole_constant(call->getArg(parameter.getFunctionScopeIndex()));
    return described;
  }

  void answer(const clang::VarDecl& question) {
    std::size_t index = 0;
    const auto* address = llvm::dyn_cast_or_null<clang::UnaryOperator>(question.getInit());
    if (address == nullptr || question.getName().drop_front(kAskedPrefix.size()).getAsInteger(10, index))
      return;
    const auto* named = dyn_cast<clang::DeclRefExpr>(address->getSubExpr()->IgnoreParenImpCasts());
    const auto* function = named != nullptr ? dyn_cast<clang::FunctionDecl>(named->getDecl()) : nullptr;
    if (function == nullptr || index >= found_.asked.size()) return;
    found_.asked[index] =
        describe(function->getDefinition() != nullptr ? *function->getDefinition() : *function);
  }

  clang::PrintingPolicy policy() const {
    clang::PrintingPolicy as_written = context_->getPrintingPolicy();
    as_written.SuppressUnwrittenScope = true;
    as_written.AnonymousTagLocations = false;
    return as_written;
  }

  std::string name_of(const clang::NamedDecl& decl) const {
    std::string name;
    llvm::raw_string_ostream out(name);
    const auto* tag = dyn_cast<clang::TagDecl>(&decl);
    const clang::NamedDecl* alias = tag != nullptr ? tag->getTypedefNameForAnonDecl() : nullptr;
    (alias != nullptr ? *alias : decl).printQualifiedName(out, policy());
    return name;
  }

  FunctionDeclaration describe(const clang::FunctionDecl& function) const {
    FunctionDeclaration described{.name = name_of(function),
                                  .result = describe(function.getReturnType()),
                                  .is_kernel = has_attribute(function, clang::attr::CUDAGlobal) ||
                                               has_attribute(function, clang::attr::OpenCLKernel),
                                  .is_external = function.isExternallyVisible() && !function.isInlined(),
                                  .is_template = function.isTemplated(),
                                  .is_valid = !function.isInvalidDecl(),
                                  .is_c = !context_->getLangOpts().CPlusPlus,
                                  .is_helper = helpers_.contains(function.getCanonicalDecl())};
    if (const clang::FunctionTemplateDecl* pattern = function.getDescribedFunctionTemplate()) {
      for (const clang::NamedDecl* parameter : *pattern->getTemplateParameters()) {
        const auto* value = dyn_cast<clang::NonTypeTemplateParmDecl>(parameter);
        described.template_parameters.push_back(
            {parameter->getNameAsString(), value != nullptr ? describe(value->getType()) : CType()});
      }
    }
    for (const clang::ParmVarDecl* parameter : function.parameters()) {
      described.parameters.push_back(describe(*parameter, calls_.lookup(function.getCanonicalDecl())));
      described.is_valid &= !parameter->isInvalidDecl();
    }
    return described;
  }

  RecordDeclaration describe(const clang::RecordDecl& record) const {
    RecordDeclaration described{name_of(record)};
    const auto* with_bases = dyn_cast<clang::CXXRecordDecl>(&record);
    for (unsigned i = 0; with_bases != nullptr && i < with_bases->getNumBases(); ++i) {
      if (const clang::RecordDecl* base = with_bases->bases_begin()[i].getType()->getAsRecordDecl())
        llvm::append_range(described.members, describe(*base).members);
    }
    for (const clang::FieldDecl* field : record.fields())
      described.members.push_back(
          {field->getNameAsString(), describe(field->getType()), field->hasInClassInitializer()});
    return described;
  }

  bool has_layout(QualType type) const {
    const clang::RecordDecl* record = type->getBaseElementTypeUnsafe()->getAsRecordDecl();
    return !type->isDependentType() && !type->containsErrors() && !type->isIncompleteType() &&
           type->isObjectType() && type->isConstantSizeType() &&
           (record == nullptr || !record->isInvalidDecl());
  }

  // The one kind of number that the type is made of, if there is one.
  std::string element_of(QualType type) const {
    if (type->isVariableArrayType()) return element_of(context_->getBaseElementType(type));
    if (!has_layout(type)) return "";
    if (type->isBooleanType()) return "bool";
    if (type->isBFloat16Type()) return "bf16";
    if (type->isRealFloatingType() || type->isIntegralOrEnumerationType()) {
      const std::uint64_t bits = context_->getTypeSize(type);
      const char* kind = type->isRealFloatingType()                 ? "f"
                         : type->isSignedIntegerOrEnumerationType() ? "i"
                                                                    : "u";
      return bits > 64 ? "" : kind + std::to_string(bits);
    }
    if (const clang::ArrayType* array = type->getAsArrayTypeUnsafe())
      return element_of(array->getElementType());
    if (const auto* vector = type->getAs<clang::VectorType>()) return element_of(vector->getElementType());
    if (const auto* complex = type->getAs<clang::ComplexType>()) return element_of(complex->getElementType());
    const clang::RecordDecl* record = type->getAsRecordDecl();
    if (record == nullptr) return "";
    if (record->getName() == "__half") return "f16";
    if (record->getName() == "__nv_bfloat16") return "bf16";
    std::string common;
    for (const clang::FieldDecl* field : record->fields()) {
      std::string own = field->isBitField() ? "" : element_of(field->getType());
      if (own.empty() || (!common.empty() && own != common)) return "";
      common = std::move(own);
    }
    return common;
  }

  CType describe(QualType type) const {
    CType described{.spelling = type.getAsString(policy()), .is_reference = type->isReferenceType()};
    const bool is_indirect = type->isPointerType() || type->isReferenceType();
    QualType object = (is_indirect ? type->getPointeeType() : type).getCanonicalType();
    const QualType base = context_->getBaseElementType(object);
    const bool is_array = object->isArrayType();
    if (object->isVariableArrayType()) object = base;
    described.is_const =
        is_indirect && (base.isConstQualified() || base.getAddressSpace() == clang::LangAS::opencl_constant);
    described.is_local = is_indirect && base.getAddressSpace() == clang::LangAS::opencl_local;
    described.element = element_of(object);
    if (has_layout(object)) {
      described.alignment = static_cast<int>(context_->getTypeAlignInChars(object).getQuantity());
      described.bytes = static_cast<int>(context_->getTypeSizeInChars(object).getQuantity());
    }
    if (!described.element.empty() && described.element != "bool") {
      const int bits = std::stoi(described.element.substr(described.element.find_first_of("0123456789")));
      described.lanes = static_cast<int>(context_->getTypeSize(object) / bits);
    } else if (!described.element.empty()) {
      described.lanes = static_cast<int>(context_->getTypeSizeInChars(object).getQuantity());
    }
    const clang::RecordDecl* record = object->getAsRecordDecl();
    const bool is_half =
        record != nullptr && (record->getName() == "__half" || record->getName() == "__nv_bfloat16");
    if (record != nullptr && !is_half) {
      described.record = name_of(*record);
      described.record_spelling = object.getUnqualifiedType().getAsString(policy());
      described.record_file =
          file_of(record->getDefinition() != nullptr ? *record->getDefinition() : *record);
      described.is_tiling = tiling_ != nullptr && record->getCanonicalDecl() == tiling_->getCanonicalDecl();
    }
    const bool is_number =
        described.record.empty() && !described.element.empty() && described.lanes == 1 && !is_array;
    if (type->isPointerType() && described.record == "AutotuneKernelContext") {
      described.form = CType::Form::Context;
    } else if (is_number && (!is_indirect || (described.is_reference && described.is_const))) {
      described.form = CType::Form::Number;
    } else if (is_indirect && !object->isPointerType() && !object->isFunctionType()) {
      described.form = CType::Form::Pointer;
    } else if (!described.record.empty()) {
      described.form = CType::Form::Struct;
    }
    return described;
  }

  const InspectJob& job_;
  clang::Preprocessor& preprocessor_;
  Inspection& found_;
  clang::ASTContext* context_ = nullptr;
  const clang::RecordDecl* tiling_ = nullptr;
  llvm::DenseMap<const clang::FunctionDecl*, const clang::CallExpr*> calls_;
  llvm::DenseSet<const clang::FunctionDecl*> helpers_;
};

class InspectAction : public clang::ASTFrontendAction {
 public:
  InspectAction(const InspectJob& job, Inspection& found) : job_(job), found_(found) {}

  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler,
                                                        llvm::StringRef) override {
    return std::make_unique<AstReader>(job_, compiler.getPreprocessor(), found_);
  }

 private:
  const InspectJob& job_;
  Inspection& found_;
};

// Leaves out the errors in our own questions, which the caller explains better.
class ErrorCollector : public clang::DiagnosticConsumer {
 public:
  explicit ErrorCollector(Inspection& found) : found_(found) {}

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& info) override {
    if (level < clang::DiagnosticsEngine::Error) return;
    std::string place;
    if (info.hasSourceManager() && info.getLocation().isValid()) {
      const clang::SourceManager& sources = info.getSourceManager();
      const clang::SourceLocation location = sources.getExpansionLoc(info.getLocation());
      if (sources.isWrittenInMainFile(location)) return;
      place = location.printToString(sources) + ": ";
    }
    llvm::SmallString<256> text;
    info.FormatDiagnostic(text);
    if (info.getID() == clang::diag::err_undeclared_var_use) {
      const llvm::StringRef name = text.str().rtrim('\'').rsplit('\'').second;
      if (!llvm::is_contained(found_.undeclared_names, name)) found_.undeclared_names.push_back(name.str());
    }
    if (++found_.error_count <= kMostErrors)
      found_.errors += (found_.errors.empty() ? "" : "\n") + place + "error: " + text.c_str();
  }

 private:
  Inspection& found_;
};

}  // namespace

Inspection inspect_with_clang(const InspectJob& job) {
  Inspection found;
  found.asked.resize(job.questions);
  std::vector<std::string> arguments = job.flags;
  arguments.insert(arguments.end(), {"-fsyntax-only", "-ferror-limit=0", "-fno-spell-checking", job.source});
  ErrorCollector errors(found);
  run_clang(arguments, std::make_unique<InspectAction>(job, found), errors);
  return found;
}

}  // namespace autotune::driver
