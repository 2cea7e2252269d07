// The program behind `bytecode_as_text`. It reads bytecode from standard input, and writes either
// the module's text and kTextTrailer, or an error message and kErrorTrailer.

#include <fcntl.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Bytecode/BytecodeImplementation.h>
#include <mlir/IR/AttrTypeSubElements.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Operation.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/mosaic/bytecode.h"
#include "drypod/devices/megacore/mosaic/parsed.h"

namespace drypod::megacore::mosaic {
namespace {

// jaxlib's MLIR has bytecode for small floats, which ours stores as text.
mlir::Type small_float_type(uint64_t code, mlir::MLIRContext* context) {
  static const std::map<uint64_t, llvm::StringRef> kNames{
      {22, "f8E5M2"},     {23, "f8E4M3"},     {24, "f8E4M3FN"},
      {25, "f8E5M2FNUZ"}, {26, "f8E4M3FNUZ"}, {27, "f8E4M3B11FNUZ"},
      {28, "f8E3M4"},     {29, "f4E2M1FN"},   {32, "f8E8M0FNU"}};
  const auto name = kNames.find(code);
  return name != kNames.end() ? mlir::parseType(name->second, context) : mlir::Type();
}

// jaxlib's MLIR has bytecode for affine maps too. Nothing that we need depends on them, so each is
// skipped and read as an identity.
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

// Some releases of jaxlib store a boolean in a byte, where our MLIR expects a bit.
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
  ParsedModule parsed(std::string(bytecode), accept_newer_bytecode);
  pack_booleans(parsed.top());
  std::string text;
  llvm::raw_string_ostream out(text);
  parsed.top().print(out, mlir::OpPrintingFlags().printGenericOpForm().enableDebugInfo());
  return text;
}

void lower_limit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, value);
  setrlimit(resource, &limit);
}

// Makes a hang or a runaway allocation end this process, and a crash leave no message or core.
void confine(size_t input_bytes) {
  constexpr size_t kMiB = 1 << 20;
  dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
  lower_limit(RLIMIT_CORE, 0);
  lower_limit(RLIMIT_CPU, 2 + input_bytes / kMiB);
  if (size_t pages = 0; std::ifstream("/proc/self/statm") >> pages) {
    lower_limit(RLIMIT_AS, pages * getpagesize() + 512 * kMiB + 32 * input_bytes);
  }
}

std::string answer_to(std::string_view bytecode) {
  confine(bytecode.size());
  try {
    return convert(bytecode).append(kTextTrailer);
  } catch (const InputError& error) {
    return std::string(error.what()).append(kErrorTrailer);
  }
}

}  // namespace
}  // namespace drypod::megacore::mosaic

int main() {
  const auto input = llvm::MemoryBuffer::getSTDIN();
  if (!input) return 1;
  const std::string answer = drypod::megacore::mosaic::answer_to((*input)->getBuffer());
  return std::fwrite(answer.data(), 1, answer.size(), stdout) == answer.size() ? 0 : 1;
}
