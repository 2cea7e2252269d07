#include "drypod/core/tensor/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod {
namespace {

// "float8_e4m3fn" becomes "f8e4m3fn".
std::string short_name(std::string_view name) {
  std::string lower = lower_case(trimmed(name));
  std::erase(lower, '_');
  for (const auto& [word, letters] :
       {std::pair{"bfloat", "bf"}, {"float", "f"}, {"uint", "u"}, {"int", "i"}, {"bool", "i1"}}) {
    if (lower.starts_with(word)) return letters + lower.substr(std::string_view(word).size());
  }
  return lower;
}

bool is_identifier(std::string_view text) {
  const auto is_part = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, is_part);
}

}  // namespace

DataType DataType::parse(std::string_view name) {
  const std::string wanted = short_name(name);
  std::vector<std::string> names;
  for (int i = 0; i <= static_cast<int>(ElementType::kF32); ++i) {
    const auto element = static_cast<ElementType>(i);
    for (const bool is_unsigned : {false, true}) {
      if (is_unsigned && (is_float(element) || element == ElementType::kI1)) continue;
      const DataType type{element, is_unsigned};
      if (short_name(names.emplace_back(type.name())) == wanted) return type;
    }
  }
  throw InputError(
      fmt::format("{} is no element type; there are {}", in_quotes(name), fmt::join(names, ", ")));
}

std::string DataType::name() const {
  if (element == ElementType::kI1) return "bool";
  return is_unsigned ? fmt::format("u{}", bit_width(element)) : std::string(name_of(element));
}

std::string TensorType::name() const {
  return fmt::format("{}[{}]", data.name(), fmt::join(shape, ","));
}

void require_sane(const Dims& shape) {
  int64_t room = kMostElements;
  for (const int64_t size : shape) room /= std::max<int64_t>(size, 1);
  if (room == 0) {
    throw InputError(
        fmt::format("the shape [{}] is over the limit of 2^46 elements", fmt::join(shape, ",")));
  }
}

TypePattern TypePattern::parse(std::string_view text) {
  text = trimmed(text);
  const size_t bracket = text.find('[');
  if (bracket == std::string_view::npos || !text.ends_with(']')) {
    throw InputError(fmt::format("{} is not a type such as f32[8,128]", in_quotes(text)));
  }
  TypePattern pattern{{DataType::parse(text.substr(0, bracket))}};
  const auto sizes = split(text.substr(bracket + 1, text.size() - bracket - 2), ',');
  if (sizes.size() > kMaxRank) {
    throw InputError(fmt::format("{} has over {} dimensions", in_quotes(text), kMaxRank));
  }
  for (const std::string_view size : sizes) {
    const std::optional<int64_t> count = parse_count(size);
    if (!count && !is_identifier(size)) {
      throw InputError(
          fmt::format("in {}, {} is neither a size nor a name", in_quotes(text), in_quotes(size)));
    }
    pattern.type.shape.push_back(count.value_or(0));
    pattern.names.emplace_back(count ? "" : size);
  }
  require_sane(pattern.type.shape);
  return pattern;
}

std::string TypePattern::name() const {
  std::vector<std::string> sizes = names;
  for (int d = 0; d < type.shape.size(); ++d) {
    if (sizes[d].empty()) sizes[d] = fmt::to_string(type.shape[d]);
  }
  return fmt::format("{}[{}]", type.data.name(), fmt::join(sizes, ","));
}

}  // namespace drypod
