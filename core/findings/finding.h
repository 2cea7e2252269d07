#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/tensor/region.h"

namespace drypod {

struct Frame {
  std::string file;
  int line = 0;
  int column = 0;  // from 0
  std::string function;

  friend auto operator<=>(const Frame&, const Frame&) = default;
};

// Innermost call first.
using Stack = std::vector<Frame>;

// Tells which of a core's visits to a line a site means, so that it can be found in that core's
// history.
struct Witness {
  enum class When : uint8_t {
    kLastBefore,  // `moment`, a time of `now`
    kJustBefore,  // the same, for the access that has exposed a race
    kFirstAfter,
    kInEpoch,  // `moment`, an epoch of the core's log
  };

  // In nanoseconds. It compares only between the processes of one machine.
  static int64_t now();

  When when = When::kLastBefore;
  int64_t moment = INT64_MAX;
  uint8_t processor = 0;  // of a Tensix core
  // What an access touched, if that is known exactly.
  CoreId owner;
  std::optional<int32_t> buffer;
  Region region;
  std::optional<int32_t> semaphore;  // that a blocked core waits on
};

// Something that one core did, and where in the user's source.
struct Site {
  ChipId chip = 0;
  int core = 0;
  std::string action;
  Stack stack;
  std::string place;      // of the chip in its mesh, as "x=1, y=0"; empty if there is no mesh
  int kernel_frames = 0;  // how many of the stack's frames are inside the kernel, if known
  CoreKind kind = CoreKind::kMain;
  int subcore = 0;  // of a SparseCore's vector subcores
  Witness witness;

  CoreId stream() const {
    return {chip, core, kind,
            kind == CoreKind::kMain ? witness.processor : static_cast<uint8_t>(subcore)};
  }
};

// The site means the core's latest visit to that line.
Site site_on(CoreId core, std::string action, Stack stack);

// "core 1", "SparseCore 1 scalar subcore" or "SparseCore 1 subcores 0-15". Only vector subcores
// have numbers.
std::string describe_core(CoreKind kind, int core, std::vector<int> subcores);
inline std::string describe_core(CoreId core) {
  return describe_core(core.kind, core.core, {core.subcore});
}

enum class FindingKind : uint8_t {
  kRace,
  kDeadlock,
  kSemaphoreLeak,
  kOutOfBounds,
  kUninitializedRead,
  kBadDevice,
  kMemoryExhausted,
  kAssertion,
  kCircularBuffer,
  kMisaligned,
  kTileLayout,
  kIllegalInstruction,
  kBrokenPromise,
  kWillNotCompile,
  kInterrupted,
};
inline constexpr int kFindingKinds = static_cast<int>(FindingKind::kInterrupted) + 1;

enum class Severity : uint8_t { kWarning, kError };

enum class CheckMode : uint8_t { kOff, kOn, kStrict };

struct Finding {
  FindingKind kind = FindingKind::kRace;
  Severity severity = Severity::kError;
  std::string message;
  std::string hint;  // what is probably missing
  std::vector<Site> sites;
  int64_t count = 1;          // how often it happened; `sites` are those of one time
  bool core_went_on = false;  // although findings of its kind usually stop the core
  // Compiling raises such an error, as on a TPU. A caller that catches it has dealt with it.
  bool is_at_compile_time = false;
  // A serialised proto::evidence::Evidence about `sites`; empty unless histories were kept.
  std::string evidence;
};

std::string_view name_of(FindingKind kind);
std::string_view name_of(Severity severity);
std::optional<FindingKind> finding_kind_named(std::string_view name);

// Whether the two have the same kind, message and source lines. Their chips may differ.
bool is_repeat(const Finding& a, const Finding& b);

// Adds `finding`, or counts it if it is a repeat; of repeats, the one on the lowest chip is kept.
// Returns whether it was new.
bool merge_into(std::vector<Finding>& findings, Finding finding);

bool has_error(const std::vector<Finding>& findings);

// Whether its call has no result, so that the finding cannot be silenced.
bool stops_a_core(const Finding& finding);

// Matches the findings of one kind that have a site at one place. Immutable, so thread-safe.
class Suppression {
 public:
  // Takes "KIND@FILE:LINE" or "KIND@FILE", where FILE is the end of a path. Throws InputError.
  static Suppression parse(std::string_view text);

  bool matches(const Finding& finding) const;

 private:
  FindingKind kind_ = FindingKind::kRace;
  std::string file_;
  std::optional<int> line_;
};

// Whether `end` is the last few components of `path`.
bool path_ends_with(std::string_view path, std::string_view end);
// "FILE:LINE: ", or as much of that as is known.
std::string prefix_for(const Frame& place);

}  // namespace drypod
