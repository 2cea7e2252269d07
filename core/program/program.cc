#include "drypod/core/program/program.h"

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/base/versions.h"
#include "drypod/core/program/formats.h"
#include "drypod/core/program/upgrade.h"
#include "drypod/core/proto/text.h"

namespace drypod::program {
namespace {

namespace fs = std::filesystem;

enum class Format : uint8_t { kText, kJson, kBinary };

std::optional<Format> format_named(const fs::path& path) {
  const std::string ending = lower_case(path.extension().string());
  if (ending == ".txtpb" || ending == ".textproto" || ending == ".pbtxt") return Format::kText;
  if (ending == ".json") return Format::kJson;
  if (ending == ".binpb" || ending == ".pb") return Format::kBinary;
  return std::nullopt;
}

Format format_of(const fs::path& path) {
  if (const std::optional<Format> format = format_named(path)) return *format;
  throw InputError(path.string() + ": a program's name ends in .txtpb, .json or .binpb");
}

bool names_files(const schema::Program& program) {
  const auto kernel_does = [](const schema::Kernel& kernel) {
    return kernel.has_tile() || kernel.mosaic().has_file();
  };
  const auto op_does = [](const schema::Op& op) { return !op.constant().file().empty(); };
  return std::ranges::any_of(program.kernels(), kernel_does) ||
         std::ranges::any_of(program.ops(), op_does);
}

// The `folder` field that a copy saved at `path` needs, to find the same files.
std::string folder_from(const fs::path& path, const Program::Contents& contents) {
  if (!names_files(contents.message) || fs::path(contents.message.folder()).is_absolute()) {
    return contents.message.folder();
  }
  std::error_code ignored;
  const fs::path relative = fs::proximate(fs::absolute(contents.folder() / "."),
                                          fs::absolute(path).parent_path(), ignored);
  return relative == "." ? "" : relative.string();
}

std::string print(schema::Program message, const std::vector<Payload>& blobs, Format format) {
  // An escaped byte takes up to four.
  int64_t room = kLargestText / 4;
  for (const Payload& blob : blobs) {
    room -= std::ssize(blob.bytes());
    if (room < 0) {
      throw InputError(fmt::format("a program with over {} of data can be saved only as .binpb",
                                   describe_bytes(kLargestText / 4)));
    }
    message.add_blobs(blob.data(), blob.size());
  }
  if (format == Format::kJson) return to_json(message, /*with_defaults=*/false);
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  if (!printer.PrintToString(message, &text)) throw InputError("the program is too large for text");
  return text;
}

}  // namespace

void require_few(size_t entries, const fs::path& file) {
  constexpr size_t kMostEntries = 2'000'000;
  if (entries <= kMostEntries) return;
  throw InputError(fmt::format("{}: it has over {} ops, or other entries of one kind",
                               file.string(), kMostEntries));
}

int Program::Contents::line_of(std::string_view field, int index) const {
  const auto found = lines.find(field);
  return found != lines.end() && index < std::ssize(found->second) ? found->second[index] : 0;
}

bool Program::is_program_file(const fs::path& path) { return format_named(path).has_value(); }

Program Program::load(const fs::path& path) {
  const auto contents = std::make_shared<Contents>();
  contents->file = path;
  const Format format = format_of(path);
  if (format == Format::kText) read_text(*contents);
  if (format == Format::kJson) read_json(*contents);
  if (format == Format::kBinary) read_binary(*contents);

  schema::Program& message = contents->message;
  for (const std::string& blob : message.blobs()) {
    contents->blobs.push_back(Payload::copy_of(std::as_bytes(std::span(blob))));
  }
  message.clear_blobs();
  if (message.ByteSizeLong() == 0) throw InputError(path.string() + ": the program is empty");
  const uint32_t version = message.version();
  // Text that no rule changes is kept, with its comments and the version that it was written for.
  // The one message is compared with itself, since a copy may list its maps in another order.
  const bool has_older_text = contents->text && version != kProgramVersion;
  message.set_version(kProgramVersion);
  const std::string written = has_older_text ? message.SerializeAsString() : "";
  message.set_version(version);
  upgrade(message);
  if (has_older_text && message.SerializeAsString() != written) contents->text.reset();
  if (contents->text && version == 0) contents->text = "version: 1\n" + *contents->text;
  return Program(contents);
}

void Program::save(const fs::path& path) const {
  const Format format = format_of(path);
  schema::Program message = contents_->message;
  require_few(message.ops_size(), path);
  message.set_folder(folder_from(path, *contents_));
  if (format == Format::kBinary) {
    BinaryWriter writer(path);
    for (const Payload& blob : contents_->blobs) writer.add(blob.bytes());
    return writer.finish(message);
  }
  // Saving the original text keeps its comments.
  const std::string& old_folder = contents_->message.folder();
  if (format == Format::kText && contents_->text &&
      (old_folder.empty() || old_folder == message.folder())) {
    schema::Program addition;
    if (old_folder.empty()) addition.set_folder(message.folder());
    const std::string line = print(addition, {}, format);
    return write_file(path, *contents_->text + (line.empty() ? "" : "\n") + line);
  }
  write_file(path, print(std::move(message), contents_->blobs, format));
}

const std::string& Program::pod() const { return contents_->message.pod(); }

Frame Program::place_of_pod() const { return contents_->place("pod", 0); }

fs::path Program::folder() const { return contents_->folder(); }

std::vector<Program::Input> Program::inputs() const {
  std::vector<Input> inputs;
  for (const schema::Tensor& input : contents_->message.inputs()) {
    const Frame place = contents_->place("inputs", static_cast<int>(inputs.size()));
    try {
      inputs.push_back({input.name(), TypePattern::parse(input.type()), place});
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{}input {}: {}", prefix_for(place), in_quotes(input.name()), error.what()));
    }
  }
  return inputs;
}

std::vector<std::string> Program::outputs() const {
  return {contents_->message.outputs().begin(), contents_->message.outputs().end()};
}

int Program::expectations() const { return contents_->message.expectations_size(); }

}  // namespace drypod::program
