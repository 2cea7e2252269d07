#include "drypod/devices/tile/riscv/spin.h"

#include <algorithm>
#include <atomic>
#include <bitset>
#include <set>

namespace drypod::tile::riscv {
namespace {

constexpr uint32_t kLongestPollLoop = 24;
constexpr int kLongestLap = 2048;
constexpr int kMostLaps = 6;

using Registers = std::bitset<kSink + 1>;

void mark_polls(std::span<const Instruction> code, uint32_t first, uint32_t last,
                std::vector<bool>& polls) {
  // After one turn, the registers that still vary are those that depend on their own last value.
  Registers varies;
  for (uint32_t i = first; i <= last; ++i) varies.set(code[i].rd);
  const auto follow = [&](const Instruction& next) {
    varies[next.rd] = varies[next.rs1] || varies[next.rs2];
  };
  for (uint32_t i = first; i <= last; ++i) follow(code[i]);

  for (uint32_t load = first; load <= last; follow(code[load++])) {
    if (!is_load(code[load].op) || varies[code[load].rs1]) continue;
    Registers derived;
    derived.set(code[load].rd);
    for (uint32_t step = 1; step <= last - first && !polls[load]; ++step) {
      const Instruction& user = code[first + (load - first + step) % (last - first + 1)];
      derived[user.rd] = derived[user.rs1] || derived[user.rs2];
      polls[load] = is_branch(user.op) && derived[user.rd];
    }
  }
}

uint32_t peek(const AddressSpace& memory, uint32_t address) {
  auto* const word = reinterpret_cast<uint32_t*>(memory.find(address, sizeof(uint32_t)));
  return word == nullptr ? 0 : std::atomic_ref(*word).load(std::memory_order_acquire);
}

// The registers and words that may differ from one lap to the next.
struct Drift {
  Registers registers;
  std::set<uint32_t> words;
};

// If a lap's path and addresses do not depend on what drifts, and it makes nothing else drift, the
// next lap is the same, and so are all.
class SpinDetector {
 public:
  SpinDetector(Hart& hart, const std::function<bool()>& step)
      : hart_(hart), step_(step), head_(hart.pc), spin_{.pc = hart.pc} {}

  std::optional<Spin> run() {
    if (!measure_lap()) return std::nullopt;
    const auto before = hart_.x;
    Drift none;
    if (!run_lap(none)) return std::nullopt;
    Drift drift{.words = changed_};
    for (int i = 0; i < kSink; ++i) drift.registers[i] = hart_.x[i] != before[i];

    for (int lap = 0; lap < kMostLaps; ++lap) {
      Drift after = drift;
      if (!run_lap(after)) return std::nullopt;
      after.registers.reset(kSink);
      if ((after.registers & ~drift.registers).none() &&
          std::ranges::includes(drift.words, after.words)) {
        return spin_;
      }
      drift.registers |= after.registers;
      drift.words.merge(after.words);
    }
    return std::nullopt;
  }

 private:
  // A lap ends when the registers recur, which may take several turns of an inner loop.
  bool measure_lap() {
    const auto before = hart_.x;
    int returns = 0;
    for (int i = 0; i < kLongestLap; ++i) {
      if (!step_()) return false;
      if (hart_.pc != head_) continue;
      ++returns;
      if (std::equal(before.begin(), before.begin() + kSink, hart_.x.begin())) {
        returns_ = returns;
        return true;
      }
    }
    for (int i = 0; returns > 0 && hart_.pc != head_ && i < kLongestLap; ++i) {
      if (!step_()) return false;
    }
    return hart_.pc == head_;
  }

  bool run_lap(Drift& drift) {
    for (int i = 0, returns = 0; i < kLongestLap; ++i) {
      if (!follow(drift)) return false;
      if (hart_.pc == head_ && ++returns == returns_) return true;
    }
    return false;
  }

  bool follow(Drift& drift) {
    const Instruction next = hart_.next();
    Registers& registers = drift.registers;
    if (next.op == Op::kCall) {
      return !registers[Hart::kFirstArgument] && !registers[Hart::kFirstArgument + 1] &&
             !registers[Hart::kCallNumber] && step_();
    }
    if (!is_load(next.op) && !is_store(next.op)) {
      const bool drifts = registers[next.rs1] || registers[next.rs2];
      registers[next.rd] = drifts;
      return !(drifts && next.op >= Op::kIfEqual) && step_();
    }
    if (registers[next.rs1]) return false;

    const uint32_t word = hart_.next_address() & ~3U;
    const uint32_t value = peek(hart_.memory(), word);
    if (is_load(next.op)) {
      registers[next.rd] = drift.words.contains(word);
      if (hart_.memory().is_l1(word) && !changed_.contains(word)) {
        spin_.pc = hart_.pc;
        if (spin_.words.try_emplace(word, value).first->second != value) return false;
      }
      return step_();
    }
    if (registers[next.rs2]) drift.words.insert(word);
    if (!step_()) return false;
    if (peek(hart_.memory(), word) != value) {
      changed_.insert(word);
      spin_.words.erase(word);
    }
    return true;
  }

  Hart& hart_;
  const std::function<bool()>& step_;
  uint32_t head_;
  int returns_ = 1;             // to the head, in a lap
  std::set<uint32_t> changed_;  // by the loop itself
  Spin spin_;
};

}  // namespace

std::vector<bool> find_polls(std::span<const Instruction> code) {
  std::vector<bool> polls(code.size());
  for (uint32_t last = 0; last < code.size(); ++last) {
    const Instruction& jump = code[last];
    const bool may_loop = is_branch(jump.op) || (jump.op == Op::kJump && jump.rd == kSink);
    if (may_loop && jump.immediate <= last && last - jump.immediate < kLongestPollLoop) {
      mark_polls(code, jump.immediate, last, polls);
    }
  }
  return polls;
}

bool Spin::holds(const AddressSpace& memory) const {
  return std::ranges::all_of(
      words, [&](const auto& word) { return peek(memory, word.first) == word.second; });
}

std::optional<Spin> find_spin(Hart& hart, const std::function<bool()>& step) {
  return SpinDetector(hart, step).run();
}

}  // namespace drypod::tile::riscv
