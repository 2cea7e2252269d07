#include "drypod/launcher/frontends/xla/collective.h"

#include <algorithm>
#include <boost/json.hpp>

#include "drypod/core/base/error.h"
#include "drypod/devices/factory.h"

namespace drypod::launcher {
namespace {

using Lists = std::vector<std::vector<int>>;
using Op = devices::Builtin::Op;

devices::Builtin builtin_for(std::string_view movement, int64_t bytes, int chips) {
  const ArraySpec row{ElementType::kI8, {bytes}};
  if (movement == "all_gather") return {Op::kAllGather, {row}, {{row.type, {chips, bytes}}}, chips};
  if (movement == "permute") {
    return {Op::kPermute, {{ElementType::kI32, {2}}, row, row}, {row}, chips};
  }
  if (movement != "all_to_all" || bytes % chips != 0) throw InputError("a collective is malformed");
  const ArraySpec stack{row.type, {chips, bytes / chips}};
  return {Op::kAllToAll, {stack}, {stack}, chips};
}

// XLA reports a byte for each element, even of an array that it has packed, so `size` may be less.
Payload memory_for(std::span<const Payload> arrays, int64_t size) {
  if (arrays.empty() || std::ssize(arrays[0].bytes()) * std::ssize(arrays) < size) {
    throw InputError("an array of a collective has the wrong size");
  }
  return arrays.size() == 1 ? arrays[0].slice(0, size) : Payload::allocate(size);
}

}  // namespace

Collective::Collective(const scheduler::CallSink& calls, const KernelSpec& source,
                       std::string_view json) {
  const boost::json::object given = boost::json::parse(json).as_object();
  const auto groups = boost::json::value_to<Lists>(given.at("groups"));
  group_size_ = static_cast<int>(groups.at(0).size());
  members_.resize(calls.pod().devices());
  for (int group = 0; group < std::ssize(groups); ++group) {
    if (std::ssize(groups[group]) != group_size_) {
      throw InputError("on a TPU, the groups of a collective must all have one size");
    }
    for (int position = 0; position < group_size_; ++position) {
      members_.at(groups[group][position]) = {group, position};
    }
  }
  for (const std::vector<int>& pair : boost::json::value_to<Lists>(given.at("pairs"))) {
    members_.at(pair.at(0)).partners[0] = members_.at(pair.at(1)).position;
    members_.at(pair.at(1)).partners[1] = members_.at(pair.at(0)).position;
  }

  const devices::Builtin builtin =
      builtin_for(given.at("movement").as_string(), given.at("bytes").as_int64(), group_size_);
  KernelSpec spec = devices::make_target(calls.pod().spec())->builtin(builtin).value();
  spec.name = source.name;
  spec.call_stack = source.call_stack;
  spec.is_xla_collective = true;
  kernel_ = calls.compile(std::move(spec));
}

const Collective::Member& Collective::member(int partition) const {
  if (members_.at(partition).group < 0) throw InputError("a chip is in no group of a collective");
  return members_[partition];
}

std::vector<Payload> Collective::bind(const Member& member, std::span<const Payload> operands,
                                      std::span<const Payload> results) const {
  const KernelSpec& spec = kernel_->spec();
  const Payload operand = memory_for(operands, spec.operands.back().bytes());
  const Payload result = memory_for(results, spec.results[0].bytes());
  const size_t share = operand.size() / operands.size();
  for (size_t i = 0; operands.size() > 1 && i < operands.size(); ++i) {
    std::copy_n(operands[i].data(), share, operand.data() + i * share);
  }
  if (spec.aliases.empty()) return {operand, result};
  // A permutation gives zeros to a chip that nobody sends to.
  std::ranges::fill(result.bytes(), std::byte{0});
  return {Payload::copy_of(std::as_bytes(std::span(member.partners))), operand, result, result};
}

void Collective::write_results(const Payload& result, std::span<const Payload> results) {
  const size_t share = result.size() / results.size();
  for (size_t i = 0; results.size() > 1 && i < results.size(); ++i) {
    std::copy_n(result.data() + i * share, share, results[i].data());
  }
}

}  // namespace drypod::launcher
