#include "drypod/devices/megacore/mosaic/bytecode.h"

#include <llvm/Support/raw_ostream.h>
#include <mlir/Bytecode/BytecodeImplementation.h>
#include <mlir/IR/AttrTypeSubElements.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Operation.h>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/mosaic/isolation.h"
#include "drypod/devices/megacore/mosaic/parsed.h"

namespace drypod::megacore::mosaic {
namespace {

// jaxlib's MLIR has bytecode for small floats, which ours stores as text.
mlir::Type small_float_type(uint64_t code, mlir::MLIRContext* context) {
  switch (code) {
    case 22:
      return mlir::Float8E5M2Type::get(context);
    case 23:
      return mlir::Float8E4M3Type::get(context);
    case 24:
      return mlir::Float8E4M3FNType::get(context);
    case 25:
      return mlir::Float8E5M2FNUZType::get(context);
    case 26:
      return mlir::Float8E4M3FNUZType::get(context);
    case 27:
      return mlir::Float8E4M3B11FNUZType::get(context);
    case 28:
      return mlir::Float8E3M4Type::get(context);
    case 29:
      return mlir::Float4E2M1FNType::get(context);
    case 32:
      return mlir::Float8E8M0FNUType::get(context);
    default:
      return {};
  }
}

// It has bytecode for affine maps too. In Mosaic they say nothing that we need, so each is skipped
// and read as an identity.
mlir::LogicalResult read_affine_map(mlir::DialectBytecodeReader& reader, mlir::Attribute& map) {
  enum Form : uint8_t { kIdentity, kPermutation, kProjection, kGeneral };
  constexpr uint64_t kFirstBinaryExpression = 3;
  bool is_whole = true;
  const auto next = [&] {
    uint64_t value = 0;
    is_whole = is_whole && mlir::succeeded(reader.readVarInt(value));
    return value;
  };
  const uint64_t header = next();
  const uint64_t form = header % 4;
  const uint64_t rank = header / 4;
  if (form == kGeneral) next();  // the number of symbols
  uint64_t terms = form == kPermutation ? rank : 0;
  if (form >= kProjection) terms = next();
  for (; is_whole && terms > 0; --terms) {
    if (form == kGeneral && next() >= kFirstBinaryExpression) {
      terms += 2;
    } else {
      next();
    }
  }
  if (!is_whole || rank > UINT8_MAX) return mlir::failure();
  map =
      mlir::AffineMapAttr::get(mlir::AffineMap::getMultiDimIdentityMap(rank, reader.getContext()));
  return mlir::success();
}

void accept_newer_bytecode(mlir::BytecodeReaderConfig& config) {
  constexpr uint64_t kAffineMapCode = 23;
  // An entry that is left unset is read again in the usual way.
  const auto builtin_code = [](mlir::DialectBytecodeReader& reader, llvm::StringRef dialect) {
    uint64_t code = 0;
    return dialect == "builtin" && mlir::succeeded(reader.readVarInt(code)) ? code : 0;
  };
  config.attachTypeCallback(
      [=](mlir::DialectBytecodeReader& reader, llvm::StringRef dialect, mlir::Type& type) {
        type = small_float_type(builtin_code(reader, dialect), reader.getContext());
        return mlir::success();
      });
  config.attachAttributeCallback(
      [=](mlir::DialectBytecodeReader& reader, llvm::StringRef dialect, mlir::Attribute& map) {
        return builtin_code(reader, dialect) == kAffineMapCode ? read_affine_map(reader, map)
                                                               : mlir::success();
      });
}

// Some of its releases give each boolean a byte, where the others and ours give it a bit.
void pack_booleans(mlir::Operation& top) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([](mlir::DenseIntElementsAttr dense) -> mlir::Attribute {
    const llvm::ArrayRef<char> bytes = dense.getRawData();
    const int64_t count = dense.getNumElements();
    if (!dense.getElementType().isInteger(1) || std::ssize(bytes) == (count + 7) / 8) return dense;
    if (bytes.size() != 1 && std::ssize(bytes) != count) {
      throw InputError("a constant of the Mosaic module has the wrong size");
    }
    return mlir::DenseElementsAttr::get(dense.getType(),
                                        llvm::SmallVector<bool>(bytes.begin(), bytes.end()));
  });
  top.walk([&](mlir::Operation* op) {
    replacer.replaceElementsIn(op);
    if (const mlir::Attribute properties = op->getPropertiesAsAttribute();
        properties && !op->isRegistered()) {
      *op->getPropertiesStorage().as<mlir::Attribute*>() = replacer.replace(properties);
    }
  });
}

std::string convert(std::string_view bytecode) {
  Parsed parsed(std::string(bytecode), accept_newer_bytecode);
  pack_booleans(parsed.top());
  std::string text;
  llvm::raw_string_ostream out(text);
  parsed.top().print(out, mlir::OpPrintingFlags().printGenericOpForm().enableDebugInfo());
  return text;
}

}  // namespace

std::string bytecode_as_text(std::string_view bytecode) {
  constexpr size_t kMiB = 1 << 20;
  const Allowance allowance{.bytes = 512 * kMiB + 32 * bytecode.size(),
                            .cpu_seconds = 2 + bytecode.size() / kMiB};
  std::optional<std::string> text = run_isolated([&] { return convert(bytecode); }, allowance);
  if (!text) throw InputError("cannot read the Mosaic module: its bytecode is damaged");
  return std::move(*text);
}

}  // namespace drypod::megacore::mosaic
