#include "drypod/launcher/frontends/programs/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/scheduler/command_buffer.h"

namespace drypod::launcher {
namespace {

using scheduler::Buffer;

std::map<std::string, std::string> paths_by_name(const std::vector<std::string>& options,
                                                 std::string_view kind,
                                                 const std::vector<std::string>& names) {
  std::map<std::string, std::string> paths;
  for (const std::string& option : options) {
    const size_t sign = option.find('=');
    if (sign == std::string::npos || sign + 1 == option.size()) {
      throw InputError(fmt::format("--{} takes NAME=FILE, not {}", kind, in_quotes(option)));
    }
    const std::string name = option.substr(0, sign);
    if (std::ranges::count(names, name) == 0) {
      throw InputError(
          fmt::format("the program has no {} {}; it has {}", kind, in_quotes(name),
                      names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
    }
    if (!paths.emplace(name, option.substr(sign + 1)).second) {
      throw InputError(fmt::format("the {} {} is given twice", kind, in_quotes(name)));
    }
  }
  return paths;
}

Buffer host_buffer(int64_t bytes) { return Buffer::of_host(Payload::zeroed(bytes)); }

}  // namespace

InputFiles::InputFiles(const program::Program& program, const std::vector<std::string>& options,
                       bool needs_all) {
  const std::vector<program::Program::Input> inputs = program.inputs();
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &program::Program::Input::name);
  const std::map<std::string, std::string> paths = paths_by_name(options, "input", names);
  for (const auto& [name, pattern, place] : inputs) {
    try {
      if (!paths.contains(name)) {
        if (!needs_all) continue;
        throw InputError(
            fmt::format("it is missing; give {} with --input {}=FILE.npy", pattern.name(), name));
      }
      const auto file = std::make_shared<File>(File::open_to_read(paths.at(name)));
      const NpyHeader header = NpyHeader::read(*file);
      const std::optional<TensorType> type = header.as(pattern.type.data);
      if (!type) {
        throw InputError(fmt::format("expected {}, but found {} in {}", pattern.name(),
                                     header.describe(), paths.at(name)));
      }
      header.require_values_fit(*file, type->data);
      files_[name] = {file, header};
      types_[name] = *type;
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{}input {}: {}", prefix_for(place), in_quotes(name), error.what()));
    }
  }
}

std::vector<Buffer> InputFiles::read(scheduler::Cluster& cluster, const scheduler::Plan& plan,
                                     scheduler::Fence signals) const {
  scheduler::CommandBuffer commands;
  std::vector<Buffer> buffers;
  for (const auto& [name, type] : plan.inputs()) {
    const Opened& input = files_.at(name);
    buffers.push_back(host_buffer(input.header.bytes()));
    commands.read(input.file, input.header.offset, buffers.back());
    if (input.header.is_verbatim(type.data)) continue;
    const Buffer stored = std::exchange(buffers.back(), host_buffer(type.bytes()));
    commands.call("unpack", {stored, buffers.back()},
                  [header = input.header, data = type.data](std::span<const Payload> memory) {
                    header.unpack(memory[0].data(), data, memory[1].data());
                  });
  }
  cluster.submit(std::move(commands).finish(), {}, {}, std::move(signals));
  return buffers;
}

OutputFiles::OutputFiles(const program::Program& program, const std::vector<std::string>& options) {
  std::set<std::filesystem::path> targets;
  for (const auto& [name, path] : paths_by_name(options, "output", program.outputs())) {
    files_[name] = std::make_shared<File>(File::replacement_for(path));
    std::error_code ignored;
    if (!std::filesystem::is_other(path, ignored) &&
        !targets.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored))
             .second) {
      throw InputError("two outputs are to be written to " + path);
    }
  }
}

void OutputFiles::write(scheduler::Cluster& cluster, const scheduler::Plan& plan,
                        const std::vector<Buffer>& buffers, const scheduler::Fence& waits,
                        scheduler::Fence signals) const {
  scheduler::CommandBuffer commands;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto& [name, type] = plan.outputs()[i];
    if (!has(name)) continue;
    const NpyHeader header = NpyHeader::of(type);
    files_.at(name)->write(0, header.encode());
    Buffer stored = buffers[i];
    if (!header.is_verbatim(type.data)) {
      stored = host_buffer(header.bytes());
      commands.call("pack", {buffers[i], stored},
                    [header, data = type.data](std::span<const Payload> memory) {
                      header.pack(memory[0].data(), data, memory[1].data());
                    });
    }
    commands.write(stored, files_.at(name), header.offset);
  }
  cluster.submit(std::move(commands).finish(), {}, waits, std::move(signals));
}

void OutputFiles::commit() const {
  for (const auto& [name, file] : files_) file->commit();
}

}  // namespace drypod::launcher
