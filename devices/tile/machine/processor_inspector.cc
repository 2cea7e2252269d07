#include "drypod/devices/tile/machine/processor_inspector.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "drypod/core/base/text.h"
#include "drypod/devices/layouts/relayout.h"
#include "drypod/devices/tile/machine/dst.h"
#include "drypod/devices/tile/machine/tile.h"

namespace drypod::tile {
namespace {

using devices::Address;
using devices::BufferInfo;
using Lanes = std::vector<uint32_t>;

// A buffer's index is that of an allocation of its core, or one of these. Those of a tile program's
// tensors in DRAM count down from the last.
enum BufferIndex : int32_t { kRestOfL1 = -1, kBank = -2, kFirstTensor = -3 };

constexpr int64_t kRowBytes = 1024;

ElementType element_type_of(Format format) {
  if (format == Format::kFloat16) return ElementType::kF16;
  if (format == Format::kBFloat16 || is_block_float(format)) return ElementType::kBF16;
  if (format == Format::kUInt16) return ElementType::kI16;
  if (format == Format::kUInt8) return ElementType::kI8;
  return is_integer(format) ? ElementType::kI32 : ElementType::kF32;
}

std::string variable_name(const Image::CircularBuffer& buffer) {
  return fmt::format("cb{}", buffer.index());
}

bool holds(const Image::CircularBuffer& buffer, const memory::Ref& ref) {
  return ref.offset < buffer.address() + int64_t{buffer.pages()} * buffer.page_bytes() &&
         buffer.address() < ref.offset + ref.bytes();
}

Lanes widen(std::byte* data, ElementType type, int64_t count, bool is_signed) {
  return memory::widen({count}, type, memory::View::dense(data, {count}, storage_bytes(type)),
                       is_signed);
}

// A page that is as large as a tile is taken for one.
Lanes read_page(std::byte* page, uint32_t bytes, Format format) {
  if (bytes != tile_bytes(format))
    return widen(page, element_type_of(format), bytes / element_bytes(format), false);
  Tile tile;
  unpack_faces(format, page, tile);
  Lanes lanes(kTileElements);
  std::memcpy(lanes.data(), tile.lanes.data(), sizeof tile.lanes);
  return lanes;
}

std::string counter_name(uint32_t id) {
  constexpr int kKindShift = 24;
  constexpr std::array kChannels{"reads", "departures", "writes", "increments"};
  constexpr std::array kQueues{"Dst", "the source registers", "a mailbox"};
  const auto kind = static_cast<CounterKind>(id >> kKindShift);
  const uint32_t index = id % (1U << kKindShift);
  if (kind == CounterKind::kHandoff) return "a handoff among the compute processors";
  if (kind == CounterKind::kChannel)
    return fmt::format("its {} on NoC {}", kChannels[index % kChannels.size()],
                       index / kChannels.size() % 2);
  const std::string queue = index < kDstIndex
                                ? fmt::format("circular buffer {}", index)
                                : kQueues[std::min<size_t>(index - kDstIndex, kQueues.size() - 1)];
  return fmt::format("{} ({})", queue, kind == CounterKind::kFilled ? "filled" : "freed");
}

}  // namespace

CoreId ProcessorInspector::id() const {
  const Issuer& issuer = processor_.issuer_;
  return {issuer.chip, issuer.who.core, CoreKind::kMain,
          static_cast<uint8_t>(issuer.who.processor)};
}

std::string ProcessorInspector::name() const {
  return fmt::format("{} {}", owner_name(id()), kProcessorNames[id().subcore]);
}

std::string ProcessorInspector::owner_name(CoreId owner) const {
  return "core " + core_.chip.geometry().core_name(owner.core);
}

const Image::Tensor* ProcessorInspector::tensor_at(int64_t dram_address) const {
  const Program& program = core_.chip.program();
  const Image::Tensor* nearest = nullptr;
  for (int i = 0; !program.is_launch() && i < program.spec().bindings(); ++i) {
    const Image::Tensor& tensor = program.tensor(i);
    if (tensor.in_dram() && tensor.address() <= dram_address &&
        (nearest == nullptr || tensor.address() > nearest->address())) {
      nearest = &tensor;
    }
  }
  return nearest;
}

// Another chip is taken to be laid out as this one, as nearly every program has it.
devices::Extent ProcessorInspector::locate(CoreId core, const memory::Ref& ref) const {
  const CoreId owner{core.chip, core.core};
  if (ref.buffer == kL1Buffer) {
    const L1& l1 = core_.chip.l1(core.core);
    const Allocation* const near = l1.allocation_near(ref.offset);
    if (near == nullptr || ref.offset >= near->end)
      return {{owner, kRestOfL1}, {ref.offset, ref.bytes()}};
    return {{owner, static_cast<int32_t>(near - l1.plan().allocations.data())},
            {ref.offset - near->begin, ref.bytes()}};
  }
  const Image::Tensor* const tensor = tensor_at(ref.offset);
  if (tensor == nullptr) return {{owner, kBank}, {ref.offset, ref.bytes()}};
  const int64_t offset = ref.offset - tensor->address();
  const int64_t page =
      offset / tensor->page_stride() * std::ssize(core_.chip.geometry().banks) + core.core;
  int32_t index = kFirstTensor;
  while (&core_.chip.program().tensor(kFirstTensor - index) != tensor) --index;
  return {{{core.chip}, index},
          {page * tensor->page_bytes() + offset % tensor->page_stride(), ref.bytes()}};
}

// Each is a matrix of bytes, with a page in each row where it has pages.
BufferInfo ProcessorInspector::describe_buffer(Address buffer) const {
  const auto rows_of = [](std::string name, int64_t bytes, int64_t row) {
    return BufferInfo{std::move(name), ElementType::kI8, {divide_up(bytes, row), row}};
  };
  const Geometry& geometry = core_.chip.geometry();
  if (buffer.index <= kFirstTensor) {
    const Image::Tensor& tensor = core_.chip.program().tensor(kFirstTensor - buffer.index);
    return {tensor.name(), ElementType::kI8, {tensor.pages(), tensor.page_bytes()}};
  }
  const int32_t core = buffer.owner.core;
  if (buffer.index == kBank)
    return rows_of(fmt::format("DRAM bank {} ", core), geometry.bank_bytes, kRowBytes);
  const std::string home = core == id().core ? "" : owner_name(buffer.owner) + "'s ";
  if (buffer.index == kRestOfL1) return rows_of(home + "L1", geometry.l1_bytes, kRowBytes);

  const CorePlan& plan = core_.chip.l1(core).plan();
  const Allocation& allocation = plan.allocations[buffer.index];
  const int64_t bytes = allocation.end - allocation.begin;
  for (const Image::CircularBuffer* const ring : plan.buffers) {
    if (ring->address() == allocation.begin && ring->page_bytes() > 0)
      return rows_of(home + variable_name(*ring), bytes, ring->page_bytes());
  }
  return rows_of(home + allocation.name, bytes, std::min(bytes, kRowBytes));
}

std::string ProcessorInspector::semaphore_name(Address semaphore) const {
  if (semaphore.index >= counter_id(CounterKind::kFilled, 0)) return counter_name(semaphore.index);
  return core_.chip.l1(semaphore.owner.core).describe(semaphore.index, false);
}

devices::Inspector::Status ProcessorInspector::status() const {
  using Own = Processor::State;
  if (processor_.is_halted_) return {State::kHalted, processor_.issuer_.site};
  if (processor_.state_ == Own::kEnded) return {State::kFinished};
  if (processor_.state_ == Own::kRunning) return {State::kPaused, next_site()};
  // The action starts with the processor's name.
  const std::string action = processor_.describe_wait().wait.action;
  return {State::kWaiting, next_site(), action.substr(action.find(' ') + 1)};
}

// An instruction of no line belongs to the last that had one.
uint32_t ProcessorInspector::next_site() const {
  if (const uint32_t site = processor_.binary_.sites[processor_.hart_.pc]; site != 0) {
    const std::span<const uint32_t> callers = processor_.hart_.callers();
    last_site_ = site;
    last_callers_.assign(callers.rbegin(), callers.rend());
  }
  return last_site_;
}

std::vector<uint32_t> ProcessorInspector::call_sites() const {
  std::vector<uint32_t> sites;
  for (const uint32_t caller : last_callers_) {
    if (const uint32_t site = processor_.binary_.sites[caller]; site != 0) sites.push_back(site);
  }
  return sites;
}

std::optional<Format> ProcessorInspector::format_of(const Image::CircularBuffer& buffer) const {
  uint32_t number = buffer.format();
  if (core_.units && core_.units->port) number = core_.units->port->declared_format(buffer.index());
  const auto format = static_cast<Format>(number);
  const bool is_known = name_of(format) != name_of(static_cast<Format>(abi::kNoFormat));
  const bool fits = !is_block_float(format) || buffer.page_bytes() == tile_bytes(format);
  return is_known && fits ? std::optional(format) : std::nullopt;
}

ProcessorInspector::Binding ProcessorInspector::bind_buffer(
    const Image::CircularBuffer& buffer) const {
  const std::optional<Format> known = format_of(buffer);
  const Format format = known.value_or(Format::kUInt8);
  const bool has_tiles = known && buffer.page_bytes() == tile_bytes(format);
  const SlotQueue& pages = core_.buffers.pages(buffer.index());
  const auto read = [=, &buffer, first = l1_.bytes().data() + buffer.address()] {
    if (!known)
      return widen(first, ElementType::kI8, int64_t{buffer.pages()} * buffer.page_bytes(), false);
    Lanes lanes;
    for (size_t page = 0; page < buffer.pages(); ++page) {
      const Lanes own = read_page(first + page * buffer.page_bytes(), buffer.page_bytes(), format);
      lanes.insert(lanes.end(), own.begin(), own.end());
    }
    return lanes;
  };
  return {{variable_name(buffer), element_type_of(format),
           has_tiles ? Dims{buffer.pages(), kTileSide, kTileSide}
                     : Dims{buffer.pages(), buffer.page_bytes() / element_bytes(format)},
           fmt::format("a circular buffer of {}, with page {} at its front and page {} at its back",
                       known ? name_of(format) : "bytes", pages.popped() % pages.capacity(),
                       pages.pushed() % pages.capacity()),
           is_integer(format) && format != Format::kInt32},
          read};
}

ProcessorInspector::Binding ProcessorInspector::bind_tensor(int binding) const {
  const ArraySpec& array = core_.chip.program().spec().array(binding);
  const Image::Tensor& tensor = core_.chip.program().tensor(binding);
  const auto read = [this, &array, binding] {
    std::vector<std::byte> plain(bytes_in(Layout::kRowMajor, array.type, array.shape));
    devices::relayout(array, core_.chip.contents(binding).data(), Layout::kRowMajor, plain.data());
    return widen(plain.data(), array.type, array.shape.product(), true);
  };
  return {{tensor.name(), array.type, array.shape, tensor.in_dram() ? "DRAM" : "L1"}, read};
}

std::vector<ProcessorInspector::Binding> ProcessorInspector::bindings() const {
  std::vector<Binding> bindings;
  const auto add_words = [&](const char* name, std::span<const uint32_t> words,
                             const char* description) {
    bindings.push_back({{name, ElementType::kI32, {std::ssize(words)}, description, true},
                        [words] { return Lanes(words.begin(), words.end()); }});
  };
  add_words(
      "l1",
      {reinterpret_cast<uint32_t*>(l1_.bytes().data()), l1_.bytes().size() / sizeof(uint32_t)},
      "the words of L1");
  add_words("registers", std::span(processor_.hart_.x).first(riscv::kSink), "x0 to x31");
  for (const Image::CircularBuffer* const buffer : l1_.plan().buffers)
    bindings.push_back(bind_buffer(*buffer));

  const Program& program = core_.chip.program();
  if (program.is_launch()) return bindings;
  const auto& arguments =
      core_.arguments.kernels(plan_.kernel).instances(plan_.instance).arguments();
  add_words("args", {arguments.data(), static_cast<size_t>(arguments.size())},
            "the runtime arguments");
  for (int binding = 0; binding < program.spec().bindings(); ++binding)
    bindings.push_back(bind_tensor(binding));
  return bindings;
}

std::vector<devices::Inspector::Variable> ProcessorInspector::variables() const {
  std::vector<Variable> variables;
  for (Binding& binding : bindings()) variables.push_back(std::move(binding.variable));
  return variables;
}

Lanes ProcessorInspector::read(size_t variable, int64_t first, int64_t rows) const {
  const Binding binding = bindings().at(variable);
  Lanes lanes = binding.read();
  if (binding.variable.shape.empty() || lanes.empty()) return lanes;
  const int64_t row = std::ssize(lanes) / binding.variable.shape[0];
  return {lanes.begin() + first * row, lanes.begin() + (first + rows) * row};
}

std::vector<devices::Inspector::Count> ProcessorInspector::semaphores() const {
  std::vector<Count> counts;
  const LowMemory::Range& range = l1_.low().semaphores;
  for (uint32_t id = 0; range.holds(range.begin + id * abi::kL1Alignment); ++id) {
    if (!l1_.plan().runs_firmware && !l1_.plan().semaphores[id]) continue;
    counts.push_back(
        {fmt::format("semaphore[{}]", id), l1_.word(range.begin + id * abi::kL1Alignment)});
  }
  for (const Image::CircularBuffer* const buffer : l1_.plan().buffers) {
    const SlotQueue& pages = core_.buffers.pages(buffer->index());
    counts.push_back({pages.name(), pages.pushed() - pages.popped(),
                      fmt::format("of {} pages filled", pages.capacity())});
  }
  return counts;
}

bool ProcessorInspector::is_part_of(CoreId core, const memory::Ref& ref,
                                    std::string_view name) const {
  if (ref.buffer != kL1Buffer) {
    const Image::Tensor* const tensor = tensor_at(ref.offset);
    return tensor != nullptr && tensor->name() == name;
  }
  const L1& l1 = core_.chip.l1(core.core);
  const Allocation* const near = l1.allocation_near(ref.offset);
  return name == "l1" ||
         (near != nullptr && ref.offset < near->end && near->name == in_quotes(name)) ||
         std::ranges::any_of(l1.plan().buffers, [&](const Image::CircularBuffer* buffer) {
           return holds(*buffer, ref) && variable_name(*buffer) == name;
         });
}

// The registers of the compute units are not looked at: a NaN shows as it is unpacked or packed.
std::optional<devices::Inspector::Nan> ProcessorInspector::find_nan(
    size_t /*pc*/, std::span<const Touch> touched) {
  if (!processor_.is_compute()) return std::nullopt;
  for (const auto& [ref, writes, site] : touched) {
    if (l1_.written().has_none(ref.offset, ref.bytes())) continue;
    for (const Image::CircularBuffer* const buffer : l1_.plan().buffers) {
      const std::optional<Format> format = holds(*buffer, ref) ? format_of(*buffer) : std::nullopt;
      if (!format || is_integer(*format) || is_block_float(*format)) continue;
      const Lanes lanes = widen(l1_.bytes().data() + ref.offset, element_type_of(*format),
                                ref.bytes() / element_bytes(*format), false);
      if (std::ranges::none_of(
              lanes, [](uint32_t bits) { return std::isnan(std::bit_cast<float>(bits)); }))
        continue;
      return Nan{site, fmt::format("a NaN is {} {}[{}]", writes ? "packed to" : "unpacked from",
                                   variable_name(*buffer),
                                   std::max<int64_t>(ref.offset - buffer->address(), 0) /
                                       buffer->page_bytes())};
    }
  }
  return std::nullopt;
}

}  // namespace drypod::tile
