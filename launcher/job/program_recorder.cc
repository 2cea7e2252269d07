#include "drypod/launcher/job/program_recorder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/versions.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/program/formats.h"

namespace drypod::launcher {
namespace {

namespace schema = program::schema;

constexpr size_t kLongestName = 200;
// These keep its memory flat, however many calls there are.
constexpr int kMostUnwrittenOps = 64;
constexpr size_t kMostRemembered = 1 << 14;

std::string type_of(const ArraySpec& array) { return TensorType{{array.type}, array.shape}.name(); }

void describe(const KernelSpec& spec, schema::Kernel& out) {
  out.mutable_aliases()->insert(spec.aliases.begin(), spec.aliases.end());
  if (spec.family == Family::kTile) {
    proto::tile::Launch& launch = *out.mutable_tile()->mutable_launch();
    launch.set_image(spec.module);
    launch.set_has_communication(spec.has_communication);
    return stack_to_proto(spec.call_stack, *launch.mutable_call_stack());
  }
  schema::Mosaic& mosaic = *out.mutable_mosaic();
  mosaic.set_text(spec.module);
  mosaic.set_has_communication(spec.has_communication);
  if (spec.collective_id) mosaic.set_collective_id(*spec.collective_id);
  mosaic.set_skip_device_barrier(spec.skip_device_barrier);
  if (spec.vmem_limit_bytes) mosaic.set_vmem_limit_bytes(*spec.vmem_limit_bytes);
  for (const std::string& name : spec.argument_names) mosaic.add_argument_names(name);
  stack_to_proto(spec.call_stack, *mosaic.mutable_call_stack());
  for (int i = 0; i < spec.bindings(); ++i) {
    if (spec.array(i).on_core) mosaic.add_on_core(i);
    if (spec.array(i).is_unused) mosaic.add_unused(i);
    if (spec.array(i).is_copied) mosaic.add_copied(i);
  }
}

}  // namespace

class ProgramRecorder::Writer {
 public:
  using Results = std::vector<std::pair<std::string, Payload>>;

  Writer(const std::filesystem::path& path, const std::string& pod) : file_(path) {
    message_.set_version(kProgramVersion);
    message_.set_pod(pod);
  }

  // Adds the dispatch as an op. Returns the results that the caller uses, for `expect`.
  Results add(const scheduler::Dispatch& dispatch) {
    schema::Op op;
    Results results;
    schema::Dispatch& added = *op.mutable_dispatch();
    added.set_first_position(dispatch.first_position);
    added.set_execution(number_of(dispatch.execution));
    for (const scheduler::Part& part : dispatch.parts) {
      if (part.first_buffer != kNoBuffer)
        throw InputError("the arrays of another host cannot be recorded");
      const KernelSpec& spec = part.kernel->spec();
      schema::Dispatch::Part& own = *added.add_parts();
      own.set_chip(part.chip);
      own.set_kernel(name_of(*part.kernel));
      own.set_operands(static_cast<int>(spec.operands.size()));
      own.set_results(static_cast<int>(spec.results.size()));
      for (int i = 0; i < spec.bindings(); ++i) {
        if (spec.is_operand(i)) {
          op.add_operands(constant(spec.array(i), part.bindings[i]));
          continue;
        }
        schema::Tensor& result = *op.add_results();
        result.set_name(fmt::format("call{}.{}.chip{}.out{}", dispatches_, own.kernel(), part.chip,
                                    i - own.operands()));
        result.set_type(type_of(spec.array(i)));
        if (!spec.array(i).is_unused) results.emplace_back(result.name(), part.bindings[i]);
      }
    }
    ++dispatches_;
    *message_.add_ops() = std::move(op);
    if (message_.ops_size() >= kMostUnwrittenOps) file_.append(std::exchange(message_, {}));
    return results;
  }

  void expect(const Results& results) {
    for (const auto& [name, data] : results) {
      schema::Expectation& expectation = *message_.add_expectations();
      expectation.set_tensor(name);
      expectation.set_blob(file_.intern(data.bytes()));
    }
  }

  void finish() { file_.finish(message_); }

 private:
  int number_of(int64_t execution) {
    const auto [entry, is_new] = executions_.try_emplace(execution, next_execution_);
    const int number = entry->second;
    if (is_new && ++next_execution_ % kMostRemembered == 0) {
      std::erase_if(executions_, [&](const auto& old) {
        return std::cmp_greater(next_execution_ - old.second, kMostRemembered);
      });
    }
    return number;
  }

  const std::string& name_of(const scheduler::Kernel& kernel) {
    std::string& name = kernels_[kernel.id];
    if (!name.empty()) return name;
    std::string stem =
        kernel.spec().name.empty() ? "kernel" : kernel.spec().name.substr(0, kLongestName);
    std::ranges::replace_if(
        stem, [](unsigned char letter) { return std::isprint(letter) == 0 || letter == '='; }, '_');
    name = stem;
    for (int copy = 2; !kernel_names_.insert(name).second; ++copy)
      name = fmt::format("{}_{}", stem, copy);
    schema::Kernel& added = *message_.add_kernels();
    added.set_name(name);
    describe(kernel.spec(), added);
    return name;
  }

  // Equal arrays are one tensor, so a chip gets each only once.
  const std::string& constant(const ArraySpec& array, const Payload& data) {
    const uint32_t blob = file_.intern(data.bytes());
    if (constants_.size() == kMostRemembered) constants_.clear();
    std::string& name = constants_[{blob, type_of(array)}];
    if (!name.empty()) return name;
    name = fmt::format("array{}", arrays_++);
    schema::Op& op = *message_.add_ops();
    op.mutable_constant()->set_blob(blob);
    schema::Tensor& result = *op.add_results();
    result.set_name(name);
    result.set_type(type_of(array));
    return name;
  }

  program::BinaryWriter file_;
  schema::Program message_;
  std::map<ExecutableId, std::string> kernels_;
  std::set<std::string> kernel_names_;
  std::map<std::pair<uint32_t, std::string>, std::string> constants_;
  std::map<int64_t, int> executions_;
  int next_execution_ = 0;
  int64_t arrays_ = 0;
  int64_t dispatches_ = 0;
};

ProgramRecorder::ProgramRecorder(const std::filesystem::path& path, const std::string& pod) {
  if (path.extension() != ".binpb") throw InputError("the name of a recording ends in .binpb");
  writer_ = std::make_unique<Writer>(std::filesystem::absolute(path), pod);
}

ProgramRecorder::~ProgramRecorder() = default;

// A write error fails the recording at `finish`, but does not stop the script.
scheduler::Completion ProgramRecorder::add(const scheduler::Dispatch& dispatch) {
  const auto attempt = [this](const auto& write) {
    try {
      if (error_.empty()) write();
    } catch (const InputError& error) {
      error_ = error.what();
    }
  };
  Writer::Results results;
  if (!dispatch.parts.front().kernel->spec().is_xla_collective) {
    attempt([&] { results = writer_->add(dispatch); });
  }
  return [this, attempt,
          results = std::move(results)](const std::optional<scheduler::Failure>& failure) {
    if (!failure) attempt([&] { writer_->expect(results); });
  };
}

void ProgramRecorder::finish() {
  if (!error_.empty()) throw InputError(error_);
  writer_->finish();
}

}  // namespace drypod::launcher
