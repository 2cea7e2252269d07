#include "drypod/devices/megacore/compiler/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/mosaic/functions.h"

namespace drypod::megacore {
namespace {

using mosaic::Attributes;
using mosaic::Op;
using mosaic::Space;
using mosaic::Type;
using mosaic::ValueId;

Grid read_grid(const Attributes& entry, CoreKind core) {
  Grid grid;
  if (entry.has("iteration_bounds")) grid.bounds = entry.dims("iteration_bounds");
  for (const int64_t bound : grid.bounds) {
    require(bound == mosaic::kDynamic || (bound >= 0 && bound <= INT32_MAX),
            "its grid is malformed");
  }
  if (!entry.has("dimension_semantics")) return grid;
  const std::vector<mosaic::Attribute>& semantics = entry.at("dimension_semantics").items;
  for (int axis = 0; axis < std::min<int64_t>(grid.bounds.size(), std::ssize(semantics)); ++axis) {
    const std::string_view kind = semantics[axis].keyword();
    if (kind == "arbitrary") continue;
    if (core != CoreKind::kMain && kind != "parallel") {
      std::optional<int>& own = kind == "core_parallel" ? grid.core_axis : grid.subcore_axis;
      require(!own && grid.bounds[axis] > 0 &&
                  (kind == "core_parallel" ||
                   (kind == "subcore_parallel" && core == CoreKind::kSparseVector)),
              "its axes do not fit a SparseCore");
      own = axis;
      continue;
    }
    require(kind == "parallel" || kind == "core_parallel",
            "a grid axis is of the unknown kind " + std::string(kind));
    if (grid.leading_parallel_axes == axis && core == CoreKind::kMain) ++grid.leading_parallel_axes;
    grid.parallel_axes.push_back(axis);
  }
  return grid;
}

Dims padding(const std::vector<std::vector<int64_t>>& lists, size_t index, int rank) {
  Dims dims = Dims::filled(rank, 0);
  if (index >= lists.size()) return dims;
  for (int d = 0; d < std::min<int64_t>(rank, std::ssize(lists[index])); ++d) {
    dims[d] = lists[index][d];
    require(dims[d] >= 0 && dims[d] <= INT32_MAX, "a window's padding is malformed");
  }
  return dims;
}

// Gives each argument of the entry function its memory. An array in HBM, or one that XLA keeps on
// the core, is referred to directly. Any other gets a window, whose index map is inlined ahead of
// the kernel's ops. Scratch gets a buffer or semaphores of its own.
class SignatureBinder {
 public:
  SignatureBinder(mosaic::Module& module, Op& entry, Allocations& allocations,
                  SharedArguments& shared)
      : module_(module),
        executable_(allocations.executable()),
        program_(allocations.program()),
        kernel_(executable_.kernel),
        allocations_(allocations),
        shared_(shared),
        entry_(entry),
        arguments_(entry_.regions[0].arguments) {}

  GridStep bind() && {
    const Attributes& attributes = entry_.attributes;
    program_.grid = read_grid(attributes, program_.kind);
    const int axes = program_.grid.bounds.size();
    const auto bounds =
        static_cast<int>(std::ranges::count(program_.grid.bounds, mosaic::kDynamic));
    const auto bindings = kernel_.bindings();
    prefetched_ = attributes.integer_or("scalar_prefetch", 0);
    const int64_t scratch = attributes.integer_or("scratch_operands", 0);
    require(prefetched_ >= 0 && prefetched_ <= bindings && scratch >= 0 &&
                scratch <= std::ssize(arguments_) &&
                bounds + prefetched_ <= std::ssize(kernel_.operands) &&
                std::ssize(arguments_) == axes + bindings - bounds + scratch,
            "its arguments do not match the call's operands and results");
    for (int i = 0; i < bounds; ++i)
      require(kernel_.array(i).bytes() == 4, "a grid bound is not an i32");

    step_.body.arguments = arguments_;
    for (int axis = 0; axis < axes; ++axis) {
      step_.indices_ahead.push_back(static_cast<ValueId>(module_.types.size()));
      step_.body.arguments.push_back(step_.indices_ahead.back());
      module_.types.emplace_back();
    }
    for (int position = 0; axes + position < std::ssize(arguments_); ++position) {
      const ValueId argument = arguments_[axes + position];
      const Type& type = module_.types[argument];
      require_supported(type);
      require(type.is_ref() && type.is_static(), "an argument is not a memref of fixed shape");
      require_same_in_all_entries(position, type);
      if (type.space == Space::kSemaphores)
        shared_.semaphore_owners.insert(allocations_.owner_of(type));
      if (bounds + position < bindings) {
        bind_array(argument, position, bounds + position);
      } else {
        bind_scratch(argument, position);
      }
    }
    step_.body.ops.push_back({.name = kMoveWindows});
    std::ranges::move(entry_.regions[0].ops, std::back_inserter(step_.body.ops));
    return std::move(step_);
  }

 private:
  void require_same_in_all_entries(int position, const Type& type) {
    if (position == std::ssize(shared_.types)) shared_.types.push_back(type);
    const Type& first = shared_.types[position];
    require(type.shape == first.shape && type.element == first.element &&
                type.space == first.space && type.counts_bytes == first.counts_bytes,
            "its programs disagree on " + name_of(position));
  }

  void bind_scratch(ValueId argument, int position) {
    const Type& type = module_.types[argument];
    const bool is_semaphores = type.space == Space::kSemaphores;
    const auto [known, is_new] = shared_.scratch.try_emplace(position);
    if (is_new) {
      known->second = is_semaphores ? allocations_.add_semaphores(name_of(position), type,
                                                                  devices::Lifetime::kKernel)
                                    : allocations_.add_buffer(name_of(position), type);
    }
    step_.refs.emplace_back(argument, known->second);
    if (!is_semaphores && type.space != Space::kHbm) program_.scratch.push_back(known->second);
  }

  std::string name_of(int position) const {
    return position < std::ssize(kernel_.argument_names) ? kernel_.argument_names[position]
                                                         : fmt::format("arg{}", position);
  }

  void bind_array(ValueId argument, int position, int binding) {
    const Type& type = module_.types[argument];
    const ArraySpec& spec = kernel_.array(binding);
    const std::string name = name_of(position);
    const int owner = kernel_.owner_of(binding);
    const bool is_output = !kernel_.is_operand(binding);
    const bool is_whole = type.shape.product() == spec.shape.product();
    const bool is_semaphores = type.space == Space::kSemaphores;
    const bool is_direct =
        is_semaphores || type.space == Space::kHbm || (spec.on_core && type.shape == spec.shape);
    const bool keeps_rank = type.shape.size() == spec.shape.size();
    require((is_whole || (keeps_rank && !is_direct)) &&
                spec.bytes() == kernel_.array(owner).bytes() &&
                (is_semaphores ? storage_bytes(spec.type) >= 2
                               : storage_bytes(spec.type) == type.element_bytes()),
            name + " does not match the call's array");

    if (!shared_.arrays.contains(owner)) {
      shared_.arrays[owner] =
          is_semaphores ? add_handles(name, type, owner, is_output)
                        : allocations_.add_binding(
                              name, type, keeps_rank && !is_direct ? spec.shape : type.shape, owner,
                              is_direct && spec.on_core);
    }
    const int32_t allocation = shared_.arrays[owner];
    ValueId& direct = direct_.try_emplace(owner, mosaic::kNoValue).first->second;
    const bool has_semaphores =
        direct != mosaic::kNoValue && module_.types[direct].space == Space::kSemaphores;
    require(owner == binding || has_semaphores == is_semaphores,
            name + " aliases another kind of memory");
    if (is_output && !is_semaphores) {
      const std::string input = std::exchange(executable_.debug.buffers[allocation].name, name);
      if (input != name) program_.debug_tables.aliases[input] = allocation;
      executable_.placements[allocation].is_wanted = !spec.is_unused;
    }

    if (!is_direct) {
      step_.refs.emplace_back(argument, add_window(name, type, allocation, is_output,
                                                   mosaic::window_params(entry_, position)));
    } else if (direct == mosaic::kNoValue) {
      direct = argument;
      step_.refs.emplace_back(argument, allocation);
    } else {
      const Type& aliased = module_.types[direct];
      require(aliased.shape == type.shape && aliased.element == type.element,
              name + " aliases an operand of another type");
      step_.replacements[argument] = direct;
    }
  }

  int32_t add_handles(const std::string& name, const Type& type, int binding, bool is_new) {
    const int32_t array = allocations_.add_semaphores(name, type, devices::Lifetime::kHandle);
    executable_.handles.push_back({binding, executable_.debug.semaphores[array].first, is_new});
    return array;
  }

  // Returns the window's buffer.
  int32_t add_window(const std::string& name, const Type& type, int32_t array, bool is_output,
                     const Attributes& params) {
    const int rank = type.shape.size();
    const Dims array_shape = executable_.debug.buffers[array].shape;
    require(array_shape.size() == rank, name + " aliases an operand of another rank");
    const auto paddings = params.has("window_kind") ? params.at("window_kind").lists()
                                                    : std::vector<std::vector<int64_t>>();
    const bool reloads = is_output && params.keyword_or("revisit_mode", "") == "any";
    const bool is_doubled = type.shape != array_shape && !reloads &&
                            params.keyword_or("pipeline_mode", "") != "synchronous";
    const Executable::Placement placement = executable_.placements[array];
    const bool is_read = placement.is_wanted || reloads || kernel_.is_operand(*placement.binding);
    program_.windows.push_back({.array = array,
                                .buffer = allocations_.add_buffer(name, type),
                                .is_aliased = kernel_.aliases.contains(*placement.binding),
                                .is_output = is_output,
                                .reloads = reloads,
                                .is_written_back = is_output && is_read,
                                .indexes_elements = !paddings.empty(),
                                .low_padding = padding(paddings, 0, rank),
                                .high_padding = padding(paddings, 1, rank)});
    if (is_doubled) program_.windows.back().second_buffer = allocations_.add_buffer(name, type);
    if (params.has("transform_indices") && params.has("window_bounds") && rank > 0) {
      Op choice = inline_index_map(params.at("transform_indices").text);
      require(std::ssize(choice.operands) == rank,
              "the index map of " + name + " has the wrong rank");
      choice.attributes.set("window", {std::ssize(program_.windows) - 1});
      program_.windows.back().site = choice.site;
      step_.body.ops.push_back(std::move(choice));
    }
    return program_.windows.back().buffer;
  }

  // Inlines an index map into the step, and returns the op that chooses the block from its results.
  Op inline_index_map(const std::string& symbol) {
    if (const auto done = choices_.find(symbol); done != choices_.end()) return done->second;
    Op* const function = mosaic::find_function(module_, symbol);
    require(
        function != nullptr && function != &entry_ && function->regions.size() == 1 &&
            !function->regions[0].ops.empty() &&
            std::ssize(function->regions[0].arguments) <= program_.grid.bounds.size() + prefetched_,
        "its index map " + symbol + " is missing or malformed");
    mosaic::Block& map = function->regions[0];
    for (size_t i = 0; i < map.arguments.size(); ++i) {
      step_.replacements[map.arguments[i]] =
          i < step_.indices_ahead.size() ? step_.indices_ahead[i] : arguments_[i];
    }
    Op choice{
        .name = kChooseBlock, .operands = map.ops.back().operands, .site = map.ops.back().site};
    std::move(map.ops.begin(), map.ops.end() - 1, std::back_inserter(step_.body.ops));
    return choices_[symbol] = choice;
  }

  mosaic::Module& module_;
  Executable& executable_;
  Program& program_;
  const KernelSpec& kernel_;
  Allocations& allocations_;
  SharedArguments& shared_;
  Op& entry_;
  const std::vector<ValueId>& arguments_;
  int64_t prefetched_ = 0;
  std::map<int, ValueId> direct_;      // by binding: the argument that refers to the whole of it
  std::map<std::string, Op> choices_;  // by index map
  GridStep step_;
};

}  // namespace

GridStep bind_signature(mosaic::Module& module, Op& entry, Allocations& allocations,
                        SharedArguments& shared) {
  return SignatureBinder(module, entry, allocations, shared).bind();
}

}  // namespace drypod::megacore
