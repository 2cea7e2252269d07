// A message is its fields, one after another and in any order. So the blobs can be written as they
// come and found again without parsing them, and a small file is still an ordinary protobuf.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "drypod/core/base/error.h"
#include "drypod/core/program/formats.h"
#include "drypod/core/program/upgrade.h"
#include "drypod/core/proto/compatibility.h"

namespace drypod::program {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };
constexpr uint64_t kBlobTag = schema::Program::kBlobsFieldNumber << 3 | kLengthDelimited;
constexpr size_t kChunkBytes = 1 << 20;
constexpr size_t kMostRemembered = 1 << 14;

// Reads protobuf's wire format with 64-bit offsets. Protobuf's own reader stops at 2 GiB.
class Scanner {
 public:
  Scanner(const Payload& bytes, const std::filesystem::path& file) : bytes_(bytes), file_(file) {}

  size_t position() const { return position_; }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint64_t>(bytes_.data()[skip(1)]);
      value |= (byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    refuse();
  }

  // Returns the offset of the skipped bytes.
  size_t skip(uint64_t count) {
    if (count > bytes_.size() - position_) refuse();
    return std::exchange(position_, position_ + count);
  }

  [[noreturn]] void refuse() const {
    throw InputError(fmt::format("{}: it is cut short, or not a binary program", file_.string()));
  }

 private:
  const Payload& bytes_;
  const std::filesystem::path& file_;
  size_t position_ = 0;
};

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

void read_binary(Program::Contents& contents) {
  const Payload bytes = File::open_to_read(contents.file).map();
  Scanner scanner(bytes, contents.file);
  std::string rest;
  std::array<size_t, schema::Program::kBlobsFieldNumber + 1> counts{};
  while (scanner.position() < bytes.size()) {
    const size_t start = scanner.position();
    const uint64_t tag = scanner.varint();
    require_few(++counts.at(tag >> 3 < counts.size() ? tag >> 3 : 0), contents.file);
    const uint64_t type = tag & 7;
    uint64_t length = type == kFixed64 ? 8 : 4;
    if (type == kVarint || type == kLengthDelimited) {
      length = scanner.varint() * (type == kVarint ? 0 : 1);
    } else if (type != kFixed64 && type != kFixed32) {
      scanner.refuse();
    }
    const size_t body = scanner.skip(length);
    if (tag == kBlobTag) {
      contents.blobs.push_back(bytes.slice(body, length));
    } else if (rest.size() + length > INT32_MAX) {
      throw InputError(contents.file.string() + ": apart from its blobs, it is over 2 GiB");
    } else {
      rest += as_text(bytes.slice(start, scanner.position() - start).bytes());
    }
  }

  const QuietProtobuf quiet;
  const bool is_parsed = contents.message.ParseFromString(rest);
  require_known_version(contents.message.version(), contents.file);
  if (!is_parsed) scanner.refuse();
  const size_t size = contents.message.ByteSizeLong();
  contents.message.DiscardUnknownFields();
  if (contents.message.ByteSizeLong() != size) {
    throw InputError(contents.file.string() + ": it has fields that a program does not");
  }
}

uint32_t BinaryWriter::add(std::span<const std::byte> blob) {
  const std::string start = varint(kBlobTag) + varint(blob.size());
  file_.write(end_, start);
  file_.write(end_ + std::ssize(start), blob);
  end_ += std::ssize(start) + std::ssize(blob);
  return blobs_++;
}

uint32_t BinaryWriter::intern(std::span<const std::byte> blob) {
  const size_t hash = std::hash<std::string_view>()(as_text(blob));
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    if (holds(known->second, blob)) return known->second.number;
  }
  const uint32_t number = add(blob);
  if (by_hash_.size() == kMostRemembered) by_hash_.clear();
  by_hash_.emplace(hash, Written{number, end_ - std::ssize(blob), blob.size()});
  return number;
}

void BinaryWriter::append(const schema::Program& part) {
  ops_ += part.ops_size();
  expectations_ += part.expectations_size();
  require_few(std::max<size_t>({blobs_, ops_, expectations_}), file_.path());
  bytes_of_parts_ += part.ByteSizeLong();
  if (bytes_of_parts_ > INT32_MAX) {
    throw InputError(fmt::format("cannot write {}: apart from its blobs, it is over 2 GiB",
                                 file_.path().string()));
  }
  const std::string bytes = part.SerializeAsString();
  file_.write(end_, bytes);
  end_ += std::ssize(bytes);
}

void BinaryWriter::finish(const schema::Program& part) {
  append(part);
  file_.commit();
}

bool BinaryWriter::holds(const Written& written, std::span<const std::byte> blob) const {
  if (written.size != blob.size()) return false;
  std::vector<std::byte> chunk;
  for (size_t done = 0; done < blob.size(); done += chunk.size()) {
    chunk.resize(std::min(kChunkBytes, blob.size() - done));
    file_.read(written.offset + static_cast<int64_t>(done), chunk);
    if (as_text(chunk) != as_text(blob.subspan(done, chunk.size()))) return false;
  }
  return true;
}

}  // namespace drypod::program
