#include "drypod/devices/megacore/mosaic/parsed.h"

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/Operation.h>
#include <mlir/Parser/Parser.h>

#include "drypod/core/base/error.h"

namespace drypod::megacore::mosaic {

// MLIR refuses opaque attributes and types inside a memref. So the tpu dialect is stood in for by
// one attribute and one type, which each keep their text. MLIR derives their ids from their names,
// so they cannot be in an anonymous namespace.
template <typename Base>
struct TextStorage : Base {
  using KeyTy = llvm::StringRef;

  explicit TextStorage(KeyTy key) : text(key) {}
  bool operator==(KeyTy key) const { return key == text; }
  static TextStorage* construct(mlir::StorageUniquer::StorageAllocator& allocator, KeyTy key) {
    return new (allocator.allocate<TextStorage>()) TextStorage(allocator.copyInto(key));
  }

  llvm::StringRef text;
};

struct TpuAttribute : mlir::Attribute::AttrBase<TpuAttribute, mlir::Attribute,
                                                TextStorage<mlir::AttributeStorage>> {
  using Base::Base;
  static constexpr llvm::StringLiteral name = "tpu.attribute";
  llvm::StringRef text() const { return getImpl()->text; }
};

struct TpuType : mlir::Type::TypeBase<TpuType, mlir::Type, TextStorage<mlir::TypeStorage>,
                                      mlir::MemRefElementTypeInterface::Trait> {
  using Base::Base;
  static constexpr llvm::StringLiteral name = "tpu.type";
  llvm::StringRef text() const { return getImpl()->text; }
};

class TpuDialect : public mlir::Dialect {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TpuDialect)

  explicit TpuDialect(mlir::MLIRContext* context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<TpuDialect>()) {
    addAttributes<TpuAttribute>();
    addTypes<TpuType>();
    allowUnknownOperations();
  }
  static constexpr llvm::StringLiteral getDialectNamespace() { return "tpu"; }

  mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser, mlir::Type) const override {
    return TpuAttribute::get(getContext(), parser.getFullSymbolSpec());
  }
  mlir::Type parseType(mlir::DialectAsmParser& parser) const override {
    return TpuType::get(getContext(), parser.getFullSymbolSpec());
  }
  void printAttribute(mlir::Attribute attribute, mlir::DialectAsmPrinter& out) const override {
    out << llvm::cast<TpuAttribute>(attribute).text();
  }
  void printType(mlir::Type type, mlir::DialectAsmPrinter& out) const override {
    out << llvm::cast<TpuType>(type).text();
  }
};

ParsedModule::ParsedModule(const std::string& serialized,
                           void (*configure)(mlir::BytecodeReaderConfig&)) {
  context_.allowUnregisteredDialects();
  context_.loadDialect<TpuDialect>();
  std::string first_error;
  const mlir::ScopedDiagnosticHandler listener(&context_, [&](mlir::Diagnostic& diagnostic) {
    if (first_error.empty()) first_error = diagnostic.str();
  });
  mlir::ParserConfig config(&context_, /*verifyAfterParse=*/false);
  if (configure != nullptr) configure(config.getBytecodeReaderConfig());
  if (mlir::failed(mlir::parseSourceString(serialized, &block_, config))) {
    throw InputError("cannot read the Mosaic module: " + first_error);
  }
  const auto version = llvm::hasSingleElement(block_) && top().getNumRegions() == 1
                           ? top().getAttrOfType<mlir::IntegerAttr>("stable_mosaic.version")
                           : nullptr;
  if (!version) throw InputError("the Mosaic module has no stable_mosaic.version");
  version_ = static_cast<int>(version.getValue().getLimitedValue(INT32_MAX));
}

}  // namespace drypod::megacore::mosaic
