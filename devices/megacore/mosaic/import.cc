#include "drypod/devices/megacore/mosaic/import.h"

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Operation.h>
#include <mlir/Support/DebugStringHelper.h>

#include <algorithm>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/mosaic/bytecode.h"
#include "drypod/devices/megacore/mosaic/parsed.h"
#include "drypod/devices/megacore/mosaic/text_checks.h"

namespace drypod::megacore::mosaic {
namespace {

constexpr llvm::StringLiteral kPrefix = "stable_mosaic.";
// Reserved for the ops and attributes that our compiler adds.
constexpr llvm::StringLiteral kOwnPrefix = "drypod.";
constexpr double kMostElements = 0x1p48;
constexpr int kMostLocations = 2048;  // for one op

std::optional<Space> space_named(std::string_view name) {
  if (name == "vmem") return Space::kVmem;
  if (name == "vmem_shared") return Space::kSharedVmem;
  if (name == "smem") return Space::kSmem;
  if (name == "semaphore_mem") return Space::kSemaphores;
  if (name == "any" || name == "hbm" || name == "cmem" || name == "host") return Space::kHbm;
  return std::nullopt;
}

// Returns whether the space is known. It is spelt as "vmem", or as "vmem, tc".
bool read_space(mlir::MemRefType memref, Type& type) {
  if (!memref.getMemorySpace()) return true;
  const Attribute attribute{.text = mlir::debugString(memref.getMemorySpace())};
  const auto [name, owner] = llvm::StringRef(attribute.keyword()).split(", ");
  const std::optional<Space> space = space_named(name);
  type.space = space.value_or(Space::kHbm);
  type.owner = core_kind_named(owner);
  return space && (owner.empty() || type.owner);
}

// A memref or a vector of fixed size, whose bytes can be counted without overflow.
bool is_plain(mlir::ShapedType shaped) {
  const auto vector = llvm::dyn_cast<mlir::VectorType>(shaped);
  if (vector ? vector.isScalable() : !llvm::isa<mlir::MemRefType>(shaped)) return false;
  double elements = 1;
  for (const int64_t size : shaped.getShape()) {
    if (size < 0 && (vector || size != kDynamic)) return false;
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  return shaped.getRank() <= kMaxRank && elements <= kMostElements;
}

Type convert(mlir::Type source) {
  Type type;
  bool supported = true;
  mlir::Type element = source;
  if (const auto shaped = llvm::dyn_cast<mlir::ShapedType>(source); shaped && shaped.hasRank()) {
    type.kind = Type::Kind::kVector;
    element = shaped.getElementType();
    supported = is_plain(shaped);
    for (int d = 0; supported && d < shaped.getRank(); ++d)
      type.shape.push_back(shaped.getDimSize(d));
  }
  if (const auto memref = llvm::dyn_cast<mlir::MemRefType>(source)) {
    type.kind = Type::Kind::kRef;
    supported &= read_space(memref, type);
  }
  const std::string name = mlir::debugString(element);
  if (name == "!tpu.semaphore" || name == "!tpu.dma_semaphore") {
    type.space = Space::kSemaphores;
    type.counts_bytes = name == "!tpu.dma_semaphore";
  } else if (const std::optional<ElementType> known = element_type_named(name)) {
    type.element = *known;
  } else {
    supported &= name == "index";
  }
  if (!supported) type.unsupported = mlir::debugString(source);
  return type;
}

// Flattens a location into frames. Locations share their parts, so a small module can hold an
// exponentially large one; `budget` bounds how many are visited.
void append_frames(mlir::Location location, llvm::StringRef function, Stack& stack, int& budget) {
  if (--budget < 0) return;
  if (const auto named = llvm::dyn_cast<mlir::NameLoc>(location)) {
    append_frames(named.getChildLoc(), named.getName(), stack, budget);
  } else if (const auto call = llvm::dyn_cast<mlir::CallSiteLoc>(location)) {
    append_frames(call.getCallee(), "", stack, budget);
    append_frames(call.getCaller(), "", stack, budget);
  } else if (const auto fused = llvm::dyn_cast<mlir::FusedLoc>(location)) {
    if (!fused.getLocations().empty())
      append_frames(fused.getLocations()[0], function, stack, budget);
  } else if (const auto place = llvm::dyn_cast<mlir::FileLineColRange>(location)) {
    Frame frame{place.getFilename().str(), static_cast<int>(place.getStartLine()),
                static_cast<int>(place.getStartColumn()), function.str()};
    if (std::ranges::find(stack, frame) == stack.end()) stack.push_back(std::move(frame));
  }
}

class Importer {
 public:
  explicit Importer(int version) : module_{.version = version, .sites = {{}}} {}

  Module run(mlir::Operation& top) && {
    module_.functions = import_region(top.getRegion(0), 0).ops;
    add_fields(top.getAttrDictionary(), module_.attributes);
    return std::move(module_);
  }

 private:
  // An op with no location is placed at the op before it.
  Block import_region(mlir::Region& region, uint32_t site) {
    Block block;
    if (region.empty()) return block;
    if (!region.hasOneBlock()) throw InputError("a region of the Mosaic module has several blocks");
    for (const mlir::Value argument : region.getArguments()) {
      block.arguments.push_back(define(argument));
    }
    for (mlir::Operation& op : region.front()) {
      if (const uint32_t own = site_of(op.getLoc()); own != 0) site = own;
      block.ops.push_back(import_op(op, site));
    }
    return block;
  }

  Op import_op(mlir::Operation& source, uint32_t site) {
    llvm::StringRef name = source.getName().getStringRef();
    if (!name.consume_front(kPrefix)) {
      throw InputError("the op " + name.str() + " lacks the prefix " + kPrefix.str());
    }
    if (name.starts_with(kOwnPrefix)) throw InputError("there is no op " + name.str());
    Op op{.name = name.str(), .site = site};
    for (const mlir::Value operand : source.getOperands()) {
      const auto known = values_.find(operand);
      if (known == values_.end()) throw InputError(op.name + " uses a value before it is defined");
      op.operands.push_back(known->second);
    }
    add_fields(source.getAttrDictionary(), op.attributes);
    add_fields(source.getPropertiesAsAttribute(), op.attributes);
    for (mlir::Region& region : source.getRegions()) {
      op.regions.push_back(import_region(region, site));
    }
    for (const mlir::Value result : source.getResults()) op.results.push_back(define(result));
    return op;
  }

  ValueId define(mlir::Value value) {
    const auto [known, is_new] = types_.try_emplace(value.getType());
    if (is_new) known->second = convert(value.getType());
    module_.types.push_back(known->second);
    return values_[value] = static_cast<ValueId>(module_.types.size() - 1);
  }

  uint32_t site_of(mlir::Location location) {
    const auto [known, is_new] = sites_by_location_.try_emplace(location);
    if (!is_new) return known->second;
    Stack stack;
    int budget = kMostLocations;
    append_frames(location, "", stack, budget);
    const auto [site, is_new_site] = sites_.try_emplace(stack, module_.sites.size());
    if (is_new_site) module_.sites.push_back(std::move(stack));
    return known->second = site->second;
  }

  static void add_fields(mlir::Attribute source, Attributes& fields) {
    if (const auto dictionary = llvm::dyn_cast_or_null<mlir::DictionaryAttr>(source)) {
      for (const mlir::NamedAttribute field : dictionary) {
        fields.entries[field.getName().str()] = import_attribute(field.getValue());
      }
    }
  }

  static Attribute import_attribute(mlir::Attribute source) {
    Attribute attribute;
    if (const auto integer = llvm::dyn_cast<mlir::IntegerAttr>(source)) {
      const llvm::APInt value = integer.getValue();
      attribute.integers = {value.sextOrTrunc(64).getSExtValue()};
      append_element(value, attribute.elements);
    } else if (const auto real = llvm::dyn_cast<mlir::FloatAttr>(source)) {
      append_element(real.getValue().bitcastToAPInt(), attribute.elements);
    } else if (const auto dense = llvm::dyn_cast<mlir::DenseIntOrFPElementsAttr>(source)) {
      attribute.elements = import_elements(dense);
    } else if (const auto longs = llvm::dyn_cast<mlir::DenseI64ArrayAttr>(source)) {
      attribute.integers = longs.asArrayRef();
    } else if (const auto ints = llvm::dyn_cast<mlir::DenseI32ArrayAttr>(source)) {
      attribute.integers.assign(ints.asArrayRef().begin(), ints.asArrayRef().end());
    } else if (const auto flags = llvm::dyn_cast<mlir::DenseBoolArrayAttr>(source)) {
      attribute.integers.assign(flags.asArrayRef().begin(), flags.asArrayRef().end());
    } else if (const auto array = llvm::dyn_cast<mlir::ArrayAttr>(source)) {
      for (const mlir::Attribute item : array) attribute.items.push_back(import_attribute(item));
    } else if (const auto string = llvm::dyn_cast<mlir::StringAttr>(source)) {
      attribute.text = string.str();
    } else if (const auto symbol = llvm::dyn_cast<mlir::FlatSymbolRefAttr>(source)) {
      attribute.text = symbol.getValue();
    } else if (llvm::isa<mlir::DictionaryAttr>(source)) {
      add_fields(source, attribute.fields);
    } else {
      attribute.text = mlir::debugString(source);
    }
    return attribute;
  }

  static void append_element(const llvm::APInt& value, std::vector<std::byte>& elements) {
    const unsigned bits = value.getBitWidth();
    const uint64_t word = value.zextOrTrunc(64).getZExtValue();
    const auto* bytes = reinterpret_cast<const std::byte*>(&word);
    elements.insert(elements.end(), bytes, bytes + (bits == 1 || bits > 32 ? 4 : (bits + 7) / 8));
  }

  static std::vector<std::byte> import_elements(mlir::DenseIntOrFPElementsAttr dense) {
    std::vector<std::byte> elements;
    const int64_t count = dense.isSplat() ? 1 : dense.getNumElements();
    if (llvm::isa<mlir::FloatType>(dense.getElementType())) {
      auto value = dense.value_begin<llvm::APFloat>();
      for (int64_t i = 0; i < count; ++i) append_element((*value++).bitcastToAPInt(), elements);
    } else if (dense.getElementType().isIntOrIndex()) {
      auto value = dense.value_begin<llvm::APInt>();
      for (int64_t i = 0; i < count; ++i) append_element(*value++, elements);
    }
    return elements;
  }

  Module module_;
  llvm::DenseMap<mlir::Value, ValueId> values_;
  llvm::DenseMap<mlir::Type, Type> types_;
  llvm::DenseMap<mlir::Location, uint32_t> sites_by_location_;
  std::map<Stack, uint32_t> sites_{{Stack(), 0}};
};

}  // namespace

Module import_module(std::string_view serialized) {
  const std::string text =
      is_bytecode(serialized) ? bytecode_as_text(serialized) : std::string(serialized);
  require_parsable_text(text);
  ParsedModule parsed(text);
  return Importer(parsed.version()).run(parsed.top());
}

}  // namespace drypod::megacore::mosaic
