#include "drypod/devices/tile/lowering/scope.h"

#include <algorithm>
#include <cctype>

#include "drypod/core/base/text.h"

namespace drypod::tile {
namespace {

constexpr int kDeepestFormula = 16;

// The first comma outside any parentheses.
size_t find_comma(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    depth += static_cast<int>(text[i] == '(') - static_cast<int>(text[i] == ')');
    if (text[i] == ',' && depth == 0) return i;
  }
  throw InputError(in_quotes(text) + " is no range of cores, such as \"0..7, 0\"");
}

}  // namespace

Scope Scope::on_chip(int position) const {
  Scope scope = *this;
  scope.chip_ = position;
  return scope;
}

Scope Scope::among(const Cores& cores) const {
  Scope scope = *this;
  scope.cores_ = &cores;
  return scope;
}

Scope Scope::on_core(size_t index) const {
  Scope scope = *this;
  scope.core_ = index;
  return scope;
}

std::optional<int64_t> Scope::own_value(std::string_view name) const {
  if (name == "chip") {
    if (!chip_) throw InputError("`chip` needs the program's `chips`, and is not for tensors");
    return chip_;
  }
  if (name == "cores") {
    if (cores_ == nullptr) throw InputError("`cores` is known only in a kernel's arguments");
    return cores_->size();
  }
  if (name != "core" && name != "core_x" && name != "core_y") return std::nullopt;
  if (!core_)
    throw InputError(fmt::format("`{}` is known only in a core's runtime arguments", name));
  if (name == "core") return core_;
  const uint32_t core = (*cores_)[*core_];
  return name == "core_x" ? core % geometry_->width() : core / geometry_->width();
}

Numbers Scope::value(std::string_view name) const {
  if (const auto known = definitions_->values.find(name); known != definitions_->values.end()) {
    return known->second;
  }
  if (const auto known = definitions_->formulas.find(name); known != definitions_->formulas.end()) {
    Scope inner = *this;
    if (++inner.depth_ > kDeepestFormula) {
      throw InputError(in_quotes(name) + " depends on itself, or on too long a chain of others");
    }
    return evaluate(known->second, inner);
  }
  if (const std::optional<int64_t> own = own_value(name)) return {*own};
  std::vector<std::string_view> names{"chip", "core", "cores", "core_x", "core_y"};
  for (const auto& entry : definitions_->values) names.emplace_back(entry.first);
  for (const auto& entry : definitions_->formulas) names.emplace_back(entry.first);
  throw InputError(fmt::format("there is no {}{}", in_quotes(name), suggestion(name, names)));
}

int64_t Scope::call(std::string_view name, std::span<const int64_t> arguments) const {
  const bool takes_one = arguments.size() == 1;
  if (takes_one && (name == "noc_x" || name == "noc_y")) {
    const auto& places = name == "noc_x" ? geometry_->worker_x : geometry_->worker_y;
    if (arguments[0] < 0 || arguments[0] >= std::ssize(places)) {
      throw InputError(fmt::format("{}({}) is outside the grid", name, arguments[0]));
    }
    return places[arguments[0]];
  }
  if (takes_one && (name == "share" || name == "share_start")) {
    const int64_t core = *own_value("core");
    const int64_t each = arguments[0] / std::ssize(*cores_);
    const int64_t extra = arguments[0] % std::ssize(*cores_);
    return name == "share" ? each + (core < extra ? 1 : 0) : each * core + std::min(core, extra);
  }
  throw InputError(
      fmt::format("there is no function {} of {} argument(s)", in_quotes(name), arguments.size()));
}

int64_t Scope::number(std::string_view text, int64_t least, int64_t most) const {
  const Numbers numbers = evaluate(text, *this);
  if (numbers.size() != 1 || numbers[0] < least || numbers[0] > most) {
    throw InputError(fmt::format("{} gives [{}], and must be one number from {} to {}",
                                 in_quotes(text), fmt::join(numbers, ", "), least, most));
  }
  return numbers[0];
}

std::vector<uint32_t> Scope::words(std::string_view text) const {
  std::vector<uint32_t> all;
  for (const int64_t number : evaluate(text, *this)) {
    if (number < INT32_MIN || number > UINT32_MAX) {
      throw InputError(fmt::format("{} gives {}, which exceeds 32 bits", in_quotes(text), number));
    }
    all.push_back(number);
  }
  return all;
}

std::vector<uint32_t> Scope::words(const Texts& texts) const {
  std::vector<uint32_t> all;
  for (const std::string& text : texts) std::ranges::copy(words(text), std::back_inserter(all));
  return all;
}

Cores Scope::cores(const Texts& ranges, bool column_major) const {
  Cores all;
  std::vector<bool> is_taken(geometry_->cores());
  for (const std::string_view range : ranges) {
    const size_t comma = find_comma(range);
    const Numbers xs = evaluate(range.substr(0, comma), *this);
    const Numbers ys = evaluate(range.substr(comma + 1), *this);
    for (size_t i = 0; i < xs.size() * ys.size(); ++i) {
      const int64_t x = xs[column_major ? i / ys.size() : i % xs.size()];
      const int64_t y = ys[column_major ? i % ys.size() : i / xs.size()];
      if (x < 0 || x >= geometry_->width() || y < 0 || y >= geometry_->height()) {
        throw InputError(fmt::format("core ({},{}) is outside the grid of {} by {}", x, y,
                                     geometry_->width(), geometry_->height()));
      }
      all.push_back(y * geometry_->width() + x);
      if (is_taken[all.back()]) throw InputError(fmt::format("core ({},{}) is named twice", x, y));
      is_taken[all.back()] = true;
    }
  }
  return all;
}

std::string Scope::interpolate(std::string_view text) const {
  std::string result;
  for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
    const size_t end = text.find('}', start);
    if (end == std::string_view::npos) break;
    result += fmt::format("{}{}", text.substr(0, start),
                          fmt::join(evaluate(text.substr(start + 2, end - start - 2), *this), ","));
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

std::pair<std::string, std::string> parse_assignment(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) throw InputError(in_quotes(text) + " is not NAME = VALUE");
  return {std::string(trimmed(text.substr(0, equals))),
          std::string(trimmed(text.substr(equals + 1)))};
}

void require_identifier(std::string_view name) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
      !std::ranges::all_of(name, is_letter)) {
    throw InputError(in_quotes(name) + " is not a name of letters, digits and underscores");
  }
}

}  // namespace drypod::tile
