#include "drypod/devices/megacore/verifier/footprint.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "drypod/devices/megacore/mosaic/functions.h"
#include "drypod/devices/megacore/verifier/tiling.h"

namespace drypod::megacore::verifier {
namespace {

using mosaic::Op;
using mosaic::Space;

// Before it, the compiler gave up a window's second buffer if VMEM ran out.
constexpr int kFirstVersionWithFirmDoubleBuffers = 9;

class Counter {
 public:
  Counter(const mosaic::Module& module, const Op& entry, CoreKind kind, const KernelSpec& kernel,
          Space space)
      : module_(module), entry_(entry), kind_(kind), kernel_(kernel), space_(space) {
    if (entry.attributes.has("iteration_bounds")) grid_ = entry.attributes.dims("iteration_bounds");
  }

  Footprint count() const {
    const std::vector<mosaic::ValueId>& arguments = entry_.regions[0].arguments;
    const int64_t bounds = std::ranges::count(grid_, mosaic::kDynamic);
    Footprint footprint;
    for (int64_t position = 0; grid_.size() + position < std::ssize(arguments); ++position) {
      Allocation allocation{.name = position < std::ssize(kernel_.argument_names)
                                        ? kernel_.argument_names[position]
                                        : fmt::format("arg{}", position),
                            .type = module_.types[arguments[grid_.size() + position]],
                            .operand = position};
      if (bounds + position < kernel_.bindings()) {
        allocation.binding = static_cast<int>(bounds + position);
        const ArraySpec& array = kernel_.array(*allocation.binding);
        if (array.on_core && array.shape == allocation.type.shape) continue;
        if (is_doubled(position, allocation.type.shape, array.shape)) allocation.copies = 2;
      }
      add(std::move(allocation), footprint);
    }
    footprint.add(count(entry_.regions[0]));
    return footprint;
  }

 private:
  Footprint count(const mosaic::Block& block) const {
    Footprint own;
    Footprint largest;
    for (const Op& op : block.ops) {
      if (op.name == "memref.alloca" || op.name == "tpu.sem_alloc" ||
          op.name == "tpu.alloca_union") {
        own.add(count_allocation(op));
      }
      for (const mosaic::Block& region : op.regions) {
        if (Footprint nested = count(region); nested.size > largest.size)
          largest = std::move(nested);
      }
    }
    own.add(largest);
    return own;
  }

  Footprint count_allocation(const Op& op) const {
    const std::vector<int64_t> groups = op.attributes.has("group_sizes")
                                            ? op.attributes.at("group_sizes").integers
                                            : std::vector<int64_t>{1};
    const std::string name(op.attributes.has("drypod.name") ? op.attributes.at("drypod.name").text
                                                            : "a scoped buffer");
    Footprint largest;
    auto result = op.results.begin();
    for (const int64_t members : groups) {
      Footprint group;
      for (int64_t i = 0; i < members && result != op.results.end(); ++i) {
        add({.name = name, .type = module_.types[*result++], .site = op.site}, group);
      }
      if (group.size > largest.size) largest = std::move(group);
    }
    return largest;
  }

  void add(Allocation allocation, Footprint& footprint) const {
    const mosaic::Type& type = allocation.type;
    if (!type.is_ref() || !type.is_static() || type.space != space_) return;
    if (space_ != Space::kSharedVmem && type.owner.value_or(kind_) != kind_) return;
    if (space_ == Space::kSemaphores) {
      allocation.size = type.shape.product();
    } else if (space_ == Space::kVmem && kind_ == CoreKind::kMain) {
      allocation.size = allocation.copies * tiled_bytes(type.element, type.shape);
    } else {
      allocation.size = allocation.copies * type.shape.product() * bit_width(type.element) / 8;
    }
    footprint.add(std::move(allocation));
  }

  // A window that never moves has one buffer.
  bool is_doubled(int64_t position, const Dims& block, const Dims& array) const {
    const mosaic::Attributes& params = mosaic::window_params(entry_, position);
    if (module_.version < kFirstVersionWithFirmDoubleBuffers ||
        block.product() == array.product() ||
        params.keyword_or("pipeline_mode", "") == "synchronous" ||
        params.keyword_or("revisit_mode", "") == "any" || !params.has("transform_indices")) {
      return false;
    }
    const Op* const map = mosaic::find_function(module_, params.at("transform_indices").text);
    if (map == nullptr || map->regions.size() != 1) return false;
    const mosaic::Block& body = map->regions[0];
    std::set<mosaic::ValueId> moving;
    for (int axis = 0; axis < std::min<int64_t>(grid_.size(), std::ssize(body.arguments)); ++axis) {
      if (grid_[axis] != 1) moving.insert(body.arguments[axis]);
    }
    bool moves = false;
    walk(body, [&](const Op& op) {
      for (const mosaic::ValueId operand : op.operands) moves |= moving.contains(operand);
    });
    return moves;
  }

  const mosaic::Module& module_;
  const Op& entry_;
  CoreKind kind_;
  const KernelSpec& kernel_;
  Space space_;
  Dims grid_;
};

}  // namespace

void Footprint::add(Allocation allocation) {
  constexpr int64_t kMost = int64_t{1} << 60;
  size = std::min(size + allocation.size, kMost);
  allocations.push_back(std::move(allocation));
}

void Footprint::add(const Footprint& other) {
  for (const Allocation& allocation : other.allocations) add(allocation);
}

Footprint footprint_of(const mosaic::Module& module, const Op& entry, CoreKind kind,
                       const KernelSpec& kernel, Space space) {
  return Counter(module, entry, kind, kernel, space).count();
}

}  // namespace drypod::megacore::verifier
