#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/base/payload.h"
#include "drypod/core/tensor/region.h"

// Commands as they are recorded, sent and run. scheduler/command_buffer.h gives their meaning.
namespace drypod::scheduler {

// Bytes of the memory that is bound to a slot.
struct Span {
  uint32_t slot = 0;
  int64_t offset = 0;
  int64_t size = 0;  // from its first byte to its last
  // If set, the span is only the bytes of this region, counted from `offset`.
  std::shared_ptr<const Region> pattern;

  int64_t bytes() const { return pattern ? pattern->run * pattern->counts.product() : size; }
};

namespace command {

struct Fill {
  Span target;
  std::string pattern;
};

struct Update {
  Span target;
  Payload data;
};

struct Copy {
  Span source;
  Span target;
};

struct Send {
  Span source;
  ChipId peer = 0;
  bool is_constant = false;  // so it need not be copied
};

struct Receive {
  Span target;
  ChipId peer = 0;
  uint32_t send = 0;  // that command's number
};

struct Dispatch {
  struct Member {
    ChipId chip = 0;
    ExecutableId kernel = 0;
    std::vector<Span> bindings;
    std::string runtime_arguments;
  };

  std::vector<Member> members;
  int first_position = 0;
  int32_t execution = 0;  // added to the submission's
};

// A host call. Only the host device has these, so they never go to another host.
struct Call {
  using Function = std::function<void(std::span<const Payload> memory)>;

  std::string name;
  std::vector<Span> memory;
  Function function;
};

}  // namespace command

struct Command {
  using Action = std::variant<command::Fill, command::Update, command::Copy, command::Send,
                              command::Receive, command::Dispatch, command::Call>;

  uint32_t number = 0;  // its place in its command buffer
  ChipId device = 0;    // of a dispatch, the first member's
  Action action;

  template <typename Visit>
  void for_each_device(const Visit& visit) const {
    const auto* const dispatch = std::get_if<command::Dispatch>(&action);
    if (dispatch == nullptr) return visit(device);
    for (const command::Dispatch::Member& member : dispatch->members) visit(member.chip);
  }

  template <typename Visit>
  void for_each_span(const Visit& visit) const {
    std::visit(
        [&]<typename Body>(const Body& body) {
          if constexpr (requires { body.source; }) visit(body.source);
          if constexpr (requires { body.target; }) visit(body.target);
          if constexpr (requires { body.memory; }) {
            for (const Span& span : body.memory) visit(span);
          }
          if constexpr (requires { body.members; }) {
            for (const command::Dispatch::Member& member : body.members) {
              for (const Span& span : member.bindings) visit(span);
            }
          }
        },
        action);
  }
};

}  // namespace drypod::scheduler
