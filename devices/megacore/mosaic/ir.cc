#include "drypod/devices/megacore/mosaic/ir.h"

#include <fmt/format.h>

#include <charconv>
#include <numeric>

#include "drypod/core/base/error.h"

namespace drypod::megacore::mosaic {

std::optional<CoreKind> core_kind_named(std::string_view name) {
  if (name == "tc") return CoreKind::kMain;
  if (name == "sc_scalar_subcore") return CoreKind::kSparseScalar;
  if (name == "sc_vector_subcore") return CoreKind::kSparseVector;
  return std::nullopt;
}

bool Attributes::has(std::string_view name) const { return entries.contains(name); }

const Attribute& Attributes::at(std::string_view name) const {
  const auto entry = entries.find(name);
  if (entry == entries.end()) throw InputError(fmt::format("it lacks the attribute {}", name));
  return entry->second;
}

int64_t Attributes::integer(std::string_view name) const {
  const std::vector<int64_t>& integers = at(name).integers;
  if (integers.size() != 1) throw InputError(fmt::format("its {} is not an integer", name));
  return integers[0];
}

Dims Attributes::dims(std::string_view name) const {
  const std::vector<int64_t>& integers = at(name).integers;
  if (integers.size() > kMaxRank) {
    throw InputError(fmt::format("its {} has more than {} dimensions", name, kMaxRank));
  }
  Dims dims;
  for (const int64_t value : integers) dims.push_back(value);
  return dims;
}

int64_t Attributes::integer_or(std::string_view name, int64_t otherwise) const {
  return has(name) ? integer(name) : otherwise;
}

std::string_view Attributes::keyword_or(std::string_view name, std::string_view otherwise) const {
  return has(name) ? at(name).keyword() : otherwise;
}

void Attributes::set(const std::string& name, std::vector<int64_t> integers) {
  entries[name] = {.integers = std::move(integers)};
}

std::string_view Attribute::keyword() const {
  const size_t open = text.rfind('<');
  if (open == std::string::npos) return text;
  return std::string_view(text).substr(open + 1, text.find('>', open) - open - 1);
}

std::vector<std::vector<int64_t>> Attribute::lists() const {
  std::vector<std::vector<int64_t>> found;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next < end; ++next) {
    int64_t value = 0;
    if (*next == '[') {
      found.emplace_back();
    } else if (const auto parsed = std::from_chars(next, end, value);
               parsed.ec == std::errc() && !found.empty()) {
      found.back().push_back(value);
      next = parsed.ptr - 1;
    }
  }
  return found;
}

ValueId Op::optional_operand(size_t index) const {
  const std::vector<int64_t>& sizes = attributes.at("operandSegmentSizes").integers;
  const auto is_out_of_range = [&](int64_t size) {
    return size < 0 || size > std::ssize(operands);
  };
  if (std::ranges::any_of(sizes, is_out_of_range) ||
      std::reduce(sizes.begin(), sizes.end()) != std::ssize(operands)) {
    throw InputError("its operandSegmentSizes do not match its operands");
  }
  if (index >= sizes.size() || sizes[index] == 0) return kNoValue;
  return operands[std::reduce(sizes.data(), sizes.data() + index)];
}

}  // namespace drypod::megacore::mosaic
