#include "drypod/devices/checks/record_coder.h"

#include <bit>
#include <optional>
#include <utility>

namespace drypod::checks {
namespace {

constexpr int kHintBits = 9;
// A counter is guessed wrongly this often: for its first value, and for its first change.
constexpr int kMissesOfCounter = 2;

size_t place_of(uint64_t context) { return context >> (64 - kHintBits); }

void put(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

std::optional<uint64_t> take(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

// These keep small negative errors short.
uint64_t zigzag(uint64_t error) { return error << 1 ^ (0 - (error >> 63)); }
uint64_t unzigzag(uint64_t code) { return code >> 1 ^ (0 - (code & 1)); }

}  // namespace

void RecordCoder::write(uint64_t key, std::span<const uint64_t> numbers) {
  const bool is_expected = expected() != nullptr && expected()->key == key;
  Kind& kind = advance_to(key, numbers.size());
  std::array<uint64_t, kMostNumbers> errors;
  size_t wrong = 0;
  uint64_t mask = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint64_t error = numbers[i] - predict(kind, i);
    update(kind, i, error, numbers[i]);
    if (error == 0) continue;
    mask |= uint64_t{1} << i;
    errors[wrong++] = error;
  }
  if (is_expected && mask == 0) {
    ++run_;
    return;
  }
  put(bytes_, std::exchange(run_, 0));
  put(bytes_, mask << 1 | (is_expected ? 0 : 1));
  if (!is_expected) put(bytes_, key);
  for (size_t i = 0; i < wrong; ++i) put(bytes_, zigzag(errors[i]));
}

std::string RecordCoder::finish() {
  if (run_ > 0) put(bytes_, std::exchange(run_, 0));
  return std::exchange(bytes_, {});
}

bool RecordCoder::read(std::string_view bytes, const std::function<size_t(uint64_t)>& width_of,
                       const Visit& visit) {
  const auto read_record = [&](uint64_t header) {
    const bool has_key = (header & 1) != 0;
    if (!has_key && expected() == nullptr) return false;
    const std::optional<uint64_t> key = has_key ? take(bytes) : expected()->key;
    if (!key || width_of(*key) > kMostNumbers) return false;
    Kind& kind = advance_to(*key, width_of(*key));
    std::array<uint64_t, kMostNumbers> numbers;
    for (size_t i = 0; i < kind.numbers.size(); ++i) {
      const std::optional<uint64_t> code = (header >> (i + 1) & 1) != 0 ? take(bytes) : 0;
      if (!code) return false;
      numbers[i] = predict(kind, i) + unzigzag(*code);
      update(kind, i, *code, numbers[i]);
    }
    return visit(*key, std::span(numbers).first(kind.numbers.size()));
  };
  while (!bytes.empty()) {
    const std::optional<uint64_t> run = take(bytes);
    if (!run || *run > UINT32_MAX) return false;
    for (uint64_t i = 0; i < *run; ++i) {
      if (!read_record(0)) return false;
    }
    if (bytes.empty()) break;
    const std::optional<uint64_t> header = take(bytes);
    if (!header || !read_record(*header)) return false;
  }
  return true;
}

RecordCoder::Kind& RecordCoder::advance_to(uint64_t key, size_t width) {
  Kind* kind = expected();
  if (kind == nullptr || kind->key != key) {
    kind = &kinds_[key];
    kind->key = key;
    kind->numbers.resize(width);
    if (last_ != nullptr) last_->next = kind;
  }
  last_ = kind;
  return *kind;
}

std::array<uint64_t, 2> RecordCoder::contexts_of(const Kind& kind, size_t index) {
  constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
  const uint64_t place = (kind.key * kMostNumbers + index + 1) * kMixer;
  const Number& number = kind.numbers[index];
  return {(number.value ^ place) * kMixer, (number.change ^ std::rotl(place, 32)) * kMixer};
}

inline uint64_t RecordCoder::predict(const Kind& kind, size_t index) const {
  const Number& number = kind.numbers[index];
  if (number.misses > kMissesOfCounter) {
    for (const uint64_t context : contexts_of(kind, index)) {
      const Hint& hint = hints_[place_of(context)];
      if (hint.context == context) return number.value + hint.change;
    }
  }
  return number.value + number.change;
}

inline void RecordCoder::update(Kind& kind, size_t index, uint64_t error, uint64_t value) {
  Number& number = kind.numbers[index];
  if (error != 0 && number.misses <= kMissesOfCounter) ++number.misses;
  if (error != 0 && number.misses > kMissesOfCounter) {
    hints_.resize(size_t{1} << kHintBits);
    for (const uint64_t context : contexts_of(kind, index)) {
      hints_[place_of(context)] = {context, value - number.value};
    }
  }
  number.change = value - number.value;
  number.value = value;
}

}  // namespace drypod::checks
