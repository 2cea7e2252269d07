#include "drypod/devices/tile/lowering/expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/devices/tile/lowering/scope.h"

namespace drypod::tile {
namespace {

constexpr int kDeepest = 100;
constexpr size_t kMostNumbers = 1 << 16;

struct Operator {
  std::string_view text;
  int precedence;
};
// A longer one comes before its prefix.
constexpr std::array<Operator, 18> kOperators{{
    {"||", 1},
    {"&&", 2},
    {"|", 3},
    {"^", 4},
    {"&", 5},
    {"==", 6},
    {"!=", 6},
    {"<<", 8},
    {">>", 8},
    {"<=", 7},
    {">=", 7},
    {"<", 7},
    {">", 7},
    {"+", 9},
    {"-", 9},
    {"*", 10},
    {"/", 10},
    {"%", 10},
}};

int64_t compute(std::string_view op, int64_t a, int64_t b) {
  int64_t result = 0;
  const auto unless = [&](bool overflows) {
    if (overflows) throw InputError("a number is too large");
    return result;
  };
  if (op == "+") return unless(__builtin_add_overflow(a, b, &result));
  if (op == "-") return unless(__builtin_sub_overflow(a, b, &result));
  if (op == "*") return unless(__builtin_mul_overflow(a, b, &result));
  if (op == "/" || op == "%") {
    if (b == 0) throw InputError("it divides by zero");
    if (b == -1) return op == "/" ? compute("-", 0, a) : 0;
    return op == "/" ? a / b : a % b;
  }
  if (op == "<<" || op == ">>") {
    if (b < 0 || b > 62) throw InputError(fmt::format("it shifts by {}", b));
    return op == "<<" ? compute("*", a, int64_t{1} << b) : a >> b;
  }
  if (op == "|") return a | b;
  if (op == "^") return a ^ b;
  if (op == "&") return a & b;
  if (op == "||") return a != 0 || b != 0 ? 1 : 0;
  if (op == "&&") return a != 0 && b != 0 ? 1 : 0;
  if (op == "!=") return a != b ? 1 : 0;
  return (a == b ? op.ends_with('=') : op.starts_with(a < b ? '<' : '>')) ? 1 : 0;
}

int64_t bits_as(std::string_view type, double value) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  const int64_t half = (int64_t{bits} + 0x7FFF + (bits >> 16 & 1)) >> 16 & 0xFFFF;
  if (type == "f32") return bits;
  return type == "bf16" ? half : half << 16 | half;
}

// A recursive-descent parser that evaluates as it reads, with precedence climbing for the binary
// operators. Every value is a list. The branch that `?:`, `&&` or `||` does not take is parsed
// without being evaluated, so it may divide by zero or use an unknown name.
class Parser {
 public:
  Parser(std::string_view text, const Scope& scope) : rest_(text), scope_(scope) {}

  Numbers parse() {
    Numbers all = trimmed(rest_).empty() ? Numbers() : list();
    if (!trimmed(rest_).empty()) fail("an operator or a comma");
    return all;
  }

 private:
  [[noreturn]] void fail(std::string_view wanted) const {
    throw InputError(fmt::format("expected {} at {}", wanted,
                                 trimmed(rest_).empty() ? "the end" : in_quotes(trimmed(rest_))));
  }

  bool take(std::string_view token) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(in_quotes(token));
  }

  int64_t one(const Numbers& numbers) const {
    if (is_skipping_) return 0;
    if (numbers.size() != 1) throw InputError("a list stands where one number must");
    return numbers[0];
  }

  template <typename Parse>
  Numbers skipping_if(bool skips, const Parse& parse) {
    const bool before = std::exchange(is_skipping_, is_skipping_ || skips);
    Numbers result = parse();
    is_skipping_ = before;
    return result;
  }

  Numbers list() {
    Numbers all;
    do {
      const Numbers first = choice();
      if (take("..")) {
        const int64_t last = one(choice());
        for (int64_t next = one(first); next <= last && all.size() <= kMostNumbers; ++next) {
          all.push_back(next);
          if (next == last) break;
        }
      } else {
        all.insert(all.end(), first.begin(), first.end());
      }
      if (all.size() > kMostNumbers) throw InputError("a list is too long");
    } while (take(","));
    return all;
  }

  Numbers choice() {
    descend();
    Numbers result = binary(1);
    if (take("?")) {
      const bool holds = one(result) != 0;
      Numbers yes = skipping_if(!holds, [&] { return choice(); });
      expect(":");
      Numbers no = skipping_if(holds, [&] { return choice(); });
      result = holds ? std::move(yes) : std::move(no);
    }
    --depth_;
    return result;
  }

  void descend() {
    if (++depth_ > kDeepest) throw InputError("it is nested too deeply");
  }

  Numbers binary(int lowest) {
    Numbers left = unary();
    for (;;) {
      rest_ = trimmed(rest_);
      const auto* const op = std::ranges::find_if(
          kOperators, [&](const Operator& each) { return rest_.starts_with(each.text); });
      if (op == kOperators.end() || op->precedence < lowest) return left;
      rest_.remove_prefix(op->text.size());
      const int64_t a = one(left);
      const bool is_decided = op->text == (a != 0 ? "||" : "&&");
      const Numbers right = skipping_if(is_decided, [&] { return binary(op->precedence + 1); });
      left = {is_skipping_ ? 0 : compute(op->text, a, is_decided ? 0 : one(right))};
    }
  }

  Numbers unary() {
    for (const std::string_view op : {"-", "!", "~"}) {
      if (!take(op)) continue;
      descend();
      const int64_t a = one(unary());
      --depth_;
      return {op == "~" ? ~a : compute(op == "-" ? op : "==", 0, a)};
    }
    if (take("(")) {
      Numbers inner = list();
      expect(")");
      return inner;
    }
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0])) != 0) {
      return {number()};
    }
    const std::string_view name = word();
    if (take("(")) return {call(name)};
    Numbers value = is_skipping_ ? Numbers() : scope_.value(name);
    if (!take("[")) return value;
    const int64_t index = one(choice());
    expect("]");
    if (is_skipping_) return {};
    if (index < -std::ssize(value) || index >= std::ssize(value)) {
      throw InputError(fmt::format("{} has no element {}", name, index));
    }
    return {value[index < 0 ? index + value.size() : index]};
  }

  int64_t number() {
    const int base = take("0x") ? 16 : 10;
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value, base);
    if (error != std::errc()) fail("a number of at most 63 bits");
    rest_ = {end, rest_.end()};
    if (rest_.starts_with('.') && !rest_.starts_with("..")) {
      throw InputError("numbers are integers; f32(1.5) and bf16(1.5) give a float's bits");
    }
    return value;
  }

  std::string_view word() {
    size_t size = 0;
    while (size < rest_.size() && !rest_.substr(size).starts_with("..") &&
           (std::isalnum(static_cast<unsigned char>(rest_[size])) != 0 || rest_[size] == '_' ||
            rest_[size] == '.')) {
      ++size;
    }
    if (size == 0) fail("a number or a name");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  int64_t call(std::string_view name) {
    if (name == "f32" || name == "bf16" || name == "bf16x2") return bits_as(name, real());
    const Numbers arguments = list();
    expect(")");
    if (is_skipping_) return 0;
    if (!arguments.empty() && name == "min") return std::ranges::min(arguments);
    if (!arguments.empty() && name == "max") return std::ranges::max(arguments);
    if (arguments.size() == 2 && name == "ceil_div") {
      const int64_t rest = compute("%", arguments[0], arguments[1]);
      return compute("/", arguments[0], arguments[1]) + (rest > 0 ? 1 : 0);
    }
    if (arguments.size() == 1 && name == "log2") {
      return std::bit_width(static_cast<uint64_t>(std::max<int64_t>(arguments[0], 1))) - 1;
    }
    return scope_.call(name, arguments);
  }

  // A product or quotient of decimal numbers and integer expressions, up to a parenthesis.
  double real() {
    double value = real_factor();
    while (!take(")")) {
      const bool divides = take("/");
      if (!divides) expect("*");
      value = divides ? value / real_factor() : value * real_factor();
    }
    return value;
  }

  double real_factor() {
    rest_ = trimmed(rest_);
    double value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    const bool is_name =
        end != rest_.end() && (std::isalnum(static_cast<unsigned char>(*end)) != 0 || *end == '_');
    if (error == std::errc() && !is_name) {
      rest_ = {end, rest_.end()};
      return value;
    }
    descend();
    value = static_cast<double>(one(unary()));
    --depth_;
    return value;
  }

  std::string_view rest_;
  const Scope& scope_;
  int depth_ = 0;
  bool is_skipping_ = false;
};

}  // namespace

Numbers evaluate(std::string_view text, const Scope& scope) {
  try {
    return Parser(text, scope).parse();
  } catch (const InputError& error) {
    throw InputError(fmt::format("in {}: {}", in_quotes(text), error.what()));
  }
}

}  // namespace drypod::tile
