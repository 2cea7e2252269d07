// Printing, assertions, and hints that change no result.

#include <fmt/format.h>

#include <bit>
#include <cctype>

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"
#include "drypod/devices/simd/kernels.h"

namespace drypod::megacore {
namespace {

using memory::View;

// `style` is 'x' for hexadecimal or 'u' for unsigned; otherwise the type decides.
std::string format_element(const std::byte* element, ElementType type, char style = ' ') {
  uint32_t lane = 0;
  const simd::Source source{element, 0, false};
  simd::widen_kernel(type, type != ElementType::kI1)(
      {1, 1}, {reinterpret_cast<std::byte*>(&lane), 0}, &source);
  if (style == 'x') return fmt::format("{:x}", lane);
  if (style == 'u') return fmt::to_string(lane);
  return is_float(type) ? fmt::to_string(std::bit_cast<float>(lane))
                        : fmt::to_string(static_cast<int32_t>(lane));
}

std::string format_array(const View& view, const Dims& shape, ElementType type, int dim = 0) {
  if (dim == shape.size()) return format_element(view.data, type);
  const std::string separator = dim + 1 == shape.size() ? " " : "\n" + std::string(dim + 1, ' ');
  std::string text = "[";
  for (int64_t i = 0; i < shape[dim]; ++i) {
    if (i > 0) text += separator;
    text += format_array(view.from(dim, i), shape, type, dim + 1);
  }
  return text + "]";
}

// Some text, and then perhaps a value.
struct Piece {
  std::string text;
  Register value;
  char style = ' ';
};

// A placeholder is `$`, perhaps a style, and an operand's number.
std::vector<Piece> parse_format(const std::string& format, const std::vector<Register>& values) {
  std::vector<Piece> pieces(1);
  for (size_t i = 0; i < format.size(); ++i) {
    const bool has_style =
        format[i] == '$' && std::isalpha(static_cast<uint8_t>(format[i + 1])) != 0;
    const size_t first = i + (has_style ? 2 : 1);
    const size_t end = std::min(format.find_first_not_of("0123456789", first), format.size());
    const size_t operand = format[i] == '$' && end > first
                               ? std::strtoul(format.c_str() + first, nullptr, 10)
                               : values.size();
    if (operand >= values.size()) {
      pieces.back().text += format[i];
      continue;
    }
    pieces.back().value = values[operand];
    pieces.back().style = has_style ? format[i + 1] : ' ';
    pieces.emplace_back();
    i = end - 1;
  }
  return pieces;
}

void lower_log(Builder& builder) {
  const std::string& tag = builder.attributes().at("tag").text;
  const std::vector<Register> values = builder.values(builder.op().operands);
  require(std::ranges::none_of(values, &mosaic::Type::is_ref, &Register::type),
          "it prints a memref");
  std::vector<Piece> pieces{{tag}};
  if (builder.attributes().flag("formatted")) {
    pieces = parse_format(tag, values);
  } else {
    for (const Register& value : values) pieces.push_back({" ", value});
  }
  builder.emit([pieces](Interpreter& core) {
    std::string line;
    for (const auto& [text, value, style] : pieces) {
      line += text;
      if (!value) continue;
      const View view = core.registers().view(value);
      line += value.type.is_scalar() ? format_element(view.data, value.type.element, style)
                                     : format_array(view, value.type.shape, value.type.element);
    }
    core.print(std::move(line));
  });
}

void lower_log_buffer(Builder& builder) {
  const Register ref = builder.operand(0);
  builder.buffer_of(ref);
  mosaic::Type type = ref.type;
  type.kind = mosaic::Type::Kind::kVector;
  const Register contents = builder.temporary(type);
  builder.emit([=, tag = builder.attributes().at("tag").text,
                spare = builder.storage_for(contents)](Interpreter& core) {
    const View view = core.load(core.registers().ref(ref), core.registers().at(spare), contents);
    core.print(tag + (type.shape.size() > 1 ? "\n" : "") +
               format_array(view, type.shape, type.element));
  });
}

void lower_assert(Builder& builder) {
  const Register holds = builder.operand(0);
  require(holds.type.is_scalar(), "its condition is not a scalar");
  const auto check = [holds, message = builder.attributes().at("msg").text](Interpreter& core) {
    if (core.registers().scalar(holds) != 0) return;
    core.faults().halt(FindingKind::kAssertion, message, "fails this check");
  };
  builder.emit(check, require_defined({holds}, "a branch"));
}

// A false promise is followed like an undefined value, since kernels also make it of offsets that
// they do not go on to use.
void lower_assume_multiple(Builder& builder) {
  const Register value = builder.operand(0);
  const int64_t factor = builder.attributes().integer("multiple");
  const Register result = builder.define_result();
  require(value.type.is_scalar() && result.type.is_scalar() && factor > 0,
          "it does not promise a positive factor of a scalar");
  const auto assume = [=](Interpreter& core) {
    Registers& registers = core.registers();
    const int64_t number = registers.scalar(result) = registers.scalar(value);
    if (number % factor == 0 || !core.fabric().is_checked()) return;
    registers.start_tracking();
    if (registers.taint(result).any()) return;
    registers.taint(result).mark_all(1, {.core = core.port().id(),
                                         .site = core.faults().site(),
                                         .reason = memory::Origin::Reason::kFalseMultiple,
                                         .violation = {.start = number, .extent = factor}});
  };
  builder.emit(assume, taint_lanewise(result, {value}));
}

void lower_trace_start(Builder& builder) {
  const auto enter = [name = builder.attributes().at("message").text](Interpreter& core) {
    core.probes().report(&devices::Probe::enter_scope, name);
  };
  builder.emit(enter, {}, 1);
}

void lower_trace_stop(Builder& builder) {
  builder.emit([](Interpreter& core) { core.probes().report(&devices::Probe::leave_scope); }, {},
               1);
}

void lower_delay(Builder& builder) {
  const Register nanoseconds = builder.operand(0);
  require(nanoseconds.type.is_scalar(), "its time is not a scalar");
  const auto delay = [nanoseconds](Interpreter& core) {
    core.probes().report(&devices::Probe::work, {devices::Probe::Work::Kind::kDelay,
                                                 core.registers().scalar(nanoseconds)});
  };
  builder.emit(delay, {}, 1);
}

}  // namespace

void add_debug_rules(Rules& rules) {
  rules["tpu.log"] = {OpEffects::kOther, lower_log};
  rules["tpu.log_buffer"] = {OpEffects::kOther, lower_log_buffer};
  rules["cf.assert"] = {OpEffects::kOther, lower_assert};
  rules["tpu.assume_multiple"] = {OpEffects::kPure, lower_assume_multiple};
  rules["tpu.trace_start"] = {OpEffects::kOther, lower_trace_start};
  rules["tpu.trace_stop"] = {OpEffects::kOther, lower_trace_stop};
  rules["tpu.delay"] = {OpEffects::kOther, lower_delay};
  // These change no result, and the timing model leaves them out.
  for (const char* name : {"tpu.trace_value", "tpu.request_p_state"}) {
    rules[name] = {OpEffects::kOther, [](Builder&) {}};
  }
}

}  // namespace drypod::megacore
