#include "drypod/scheduler/profile/hlo_program.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <map>
#include <tuple>
#include <vector>

#include "drypod/core/proto/hlo.pb.h"
#include "drypod/core/proto/module.pb.h"

namespace drypod::scheduler {
namespace {

namespace hlo = proto::hlo;
using Assignment = hlo::BufferAssignment;
using Buffer = proto::Module::Buffer;

void describe(const Buffer& buffer, hlo::Instruction& instruction) {
  instruction.set_name(buffer.name());
  instruction.set_opcode(buffer.opcode());
  instruction.mutable_origin()->set_scope(buffer.scope());
  instruction.mutable_origin()->set_file(buffer.file());
  instruction.mutable_origin()->set_line(buffer.line());
  hlo::Instruction::Shape& shape = *instruction.mutable_shape();
  hlo::ElementType type = hlo::U8;  // for the rarer types, which are no wider
  hlo::ElementType_Parse(boost::to_upper_copy(buffer.type()), &type);
  shape.set_type(type);
  *shape.mutable_dimensions() = buffer.shape();
  shape.mutable_is_dynamic()->Resize(buffer.shape_size(), false);
  hlo::Instruction::Shape::Layout& layout = *shape.mutable_layout();
  for (int axis = buffer.shape_size() - 1; axis >= 0; --axis) layout.add_minor_to_major(axis);
}

Assignment::Allocation& add_allocation(Assignment& assignment) {
  Assignment::Allocation& allocation = *assignment.add_allocations();
  allocation.set_index(assignment.allocations_size() - 1);
  return allocation;
}

void add_member(Assignment::Allocation& allocation, int id, int64_t offset, int64_t bytes) {
  Assignment::Allocation::Member& member = *allocation.add_members();
  member.set_buffer(id);
  member.set_offset(offset);
  member.set_bytes(bytes);
}

// Each buffer takes the lowest gap that holds it, which only the viewer's map of addresses shows.
void add_temporaries(const proto::Module& module, Assignment& assignment) {
  std::vector<std::tuple<int32_t, bool, int>> events;  // a step, whether it frees, and a buffer
  for (int id = 0; id < module.buffers_size(); ++id) {
    if (module.buffers(id).role() != Buffer::TEMPORARY) continue;
    events.emplace_back(module.buffers(id).first_step(), false, id);
    events.emplace_back(module.buffers(id).last_step(), true, id);
  }
  if (events.empty()) return;
  std::ranges::sort(events);
  Assignment::Allocation& heap = add_allocation(assignment);
  heap.set_bytes(static_cast<int64_t>(module.memory().temporary_bytes()));
  Assignment::History& history = *assignment.add_histories();
  std::map<int64_t, int> in_use;  // by offset
  for (const auto& [step, frees, id] : events) {
    const Buffer& buffer = module.buffers(id);
    Assignment::History::Event& event = *history.add_events();
    event.set_frees(frees);
    event.set_buffer(id);
    event.set_instruction(buffer.name());
    if (frees) {
      std::erase_if(in_use, [id = id](const auto& entry) { return entry.second == id; });
      continue;
    }
    int64_t offset = 0;
    for (const auto& [start, other] : in_use) {
      if (offset + buffer.bytes() <= start) break;
      offset = start + module.buffers(other).bytes();
    }
    in_use[offset] = id;
    add_member(heap, id, offset, buffer.bytes());
  }
}

}  // namespace

std::string encode_hlo_program(const proto::Module& module) {
  hlo::Program program;
  program.mutable_module()->set_name(module.name());
  hlo::Module::Computation& computation = *program.mutable_module()->add_computations();
  computation.set_name("main");
  Assignment& assignment = *program.mutable_assignment();
  for (int id = 0; id < module.buffers_size(); ++id) {
    const Buffer& buffer = module.buffers(id);
    hlo::Instruction& instruction = *computation.add_instructions();
    instruction.set_id(id);
    describe(buffer, instruction);
    Assignment::Buffer& entry = *assignment.add_buffers();
    entry.set_id(id);
    entry.set_bytes(buffer.bytes());
    entry.mutable_definition()->set_instruction(id);
    if (buffer.role() == Buffer::TEMPORARY) continue;
    Assignment::Allocation& allocation = add_allocation(assignment);
    allocation.set_bytes(buffer.bytes());
    allocation.set_is_argument(buffer.role() == Buffer::ARGUMENT);
    allocation.set_is_result(buffer.role() == Buffer::RESULT);
    add_member(allocation, id, 0, buffer.bytes());
  }
  add_temporaries(module, assignment);
  return program.SerializeAsString();
}

}  // namespace drypod::scheduler
