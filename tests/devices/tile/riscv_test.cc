#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "drypod/devices/tile/riscv/hart.h"
#include "drypod/devices/tile/riscv/spin.h"

namespace drypod::tile::riscv {
namespace {

constexpr uint32_t kL1Bytes = 0x4000;
constexpr uint32_t kWord = 0x2000;
constexpr uint32_t kEcall = 0x73;

constexpr uint32_t of_registers(uint32_t funct7, uint32_t funct3) {  // x3 = x1 op x2
  return funct7 << 25 | 2 << 20 | 1 << 15 | funct3 << 12 | 3 << 7 | 0x33;
}
constexpr uint32_t add(uint32_t rd, uint32_t rs1, int32_t immediate) {
  return immediate << 20 | rs1 << 15 | rd << 7 | 0x13;
}
constexpr uint32_t load(uint32_t rd, uint32_t rs1, uint32_t funct3 = 2) {
  return rs1 << 15 | funct3 << 12 | rd << 7 | 0x03;
}
constexpr uint32_t branch_if_unequal(uint32_t rs1, uint32_t rs2, int32_t instructions) {
  const uint32_t offset = 4 * instructions;
  return (offset >> 12 & 1) << 31 | (offset >> 5 & 63) << 25 | rs2 << 20 | rs1 << 15 | 1 << 12 |
         (offset >> 1 & 15) << 8 | (offset >> 11 & 1) << 7 | 0x63;
}

struct Machine : Hart::Observer {
  explicit Machine(const std::vector<uint32_t>& words)
      : code(decode(words, abi::kCode)), hart(code, {l1, local.data()}, *this, true) {}

  Outcome on_register(uint32_t /*address*/, bool /*is_store*/, uint32_t& /*value*/) override {
    return Outcome::kAbsent;
  }
  bool on_access(uint32_t address, uint32_t bytes, bool /*is_store*/) override {
    EXPECT_GE(address, abi::kZeros);
    EXPECT_LE(address + bytes, kL1Bytes);
    ++accesses;
    return true;
  }
  void on_misaligned(uint32_t /*address*/, uint32_t /*bytes*/) override {}
  std::optional<Spin> spin() {
    return find_spin(hart, [&] { return hart.run(1) == Hart::Stop::kTimeUp; });
  }

  std::vector<std::byte> l1 = std::vector<std::byte>(kL1Bytes);
  std::vector<std::byte> local = std::vector<std::byte>(abi::kLocalBytes);
  std::vector<Instruction> code;
  Hart hart;
  int accesses = 0;
};

TEST(Riscv, ArithmeticHasTheResultsOfTheManual) {
  struct Case {
    uint32_t funct7, funct3, a, b, result;
  };
  constexpr uint32_t kLeast = 0x80000000;
  constexpr Case kCases[] = {
      {0, 1, 1, 33, 2},            // sll
      {0, 2, ~0U, 0, 1},           // slt
      {0, 3, ~0U, 0, 0},           // sltu
      {0, 5, kLeast, 31, 1},       // srl
      {0x20, 5, kLeast, 31, ~0U},  // sra
      {1, 1, ~0U, ~0U, 0},         // mulh
      {1, 2, ~0U, ~0U, ~0U},       // mulhsu
      {1, 3, ~0U, ~0U, ~1U},       // mulhu
      {1, 4, 7, 0, ~0U},           // div
      {1, 4, kLeast, ~0U, kLeast},
      {1, 4, -7U, 2, -3U},
      {1, 5, 7, 0, ~0U},    // divu
      {1, 6, -7U, 2, -1U},  // rem
      {1, 6, kLeast, ~0U, 0},
      {1, 7, 7, 0, 7},  // remu
  };
  for (const Case& each : kCases) {
    Machine machine({of_registers(each.funct7, each.funct3), kEcall});
    machine.hart.x[1] = each.a;
    machine.hart.x[2] = each.b;
    ASSERT_EQ(machine.hart.run(10), Hart::Stop::kCall);
    EXPECT_EQ(machine.hart.x[3], each.result) << each.funct7 << " " << each.funct3;
  }
}

TEST(Riscv, NarrowLoadsExtendAsTheirNamesSay) {
  Machine machine({load(2, 1, 0), load(3, 1, 4), load(0, 1, 0), add(4, 0, 1), kEcall});
  machine.l1[kWord] = std::byte{0x80};
  machine.hart.x[1] = kWord;
  machine.hart.run(10);
  EXPECT_EQ(machine.hart.x[2], 0xFFFFFF80);
  EXPECT_EQ(machine.hart.x[3], 0x80);
  EXPECT_EQ(machine.hart.x[4], 1);
}

TEST(Riscv, RandomCodeStaysInItsMemory) {
  constexpr uint32_t kOpcodes[] = {0x03, 0x23, 0x13, 0x33, 0x37, 0x63, 0x67, 0x6F};
  constexpr uint32_t kEdges[] = {
      0,         abi::kZeros, kL1Bytes, abi::kLocalMemory, abi::kLocalMemory + abi::kLocalBytes,
      abi::kCode};
  std::mt19937 random(1);
  int accesses = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<uint32_t> words(16);
    for (uint32_t& word : words) word = (random() & ~0x7FU) | kOpcodes[random() % 8];
    Machine machine(words);
    for (int i = 1; i < kSink; ++i) machine.hart.x[i] = kEdges[random() % 6] + random() % 9 - 4;
    machine.hart.run(100);
    ASSERT_LT(machine.hart.pc, machine.code.size());
    ASSERT_EQ(machine.hart.x[0], 0);
    accesses += machine.accesses;
  }
  EXPECT_GT(accesses, 50);
}

TEST(Spin, APollThatCountsItsLapsHoldsUntilItsWordChanges) {
  Machine machine({add(5, 5, 1), load(3, 1), branch_if_unequal(3, 2, -2), kEcall});
  machine.hart.x[1] = kWord;
  machine.hart.x[2] = 1;
  EXPECT_TRUE(find_polls(machine.code)[1]);
  const std::optional<Spin> spin = machine.spin();
  ASSERT_TRUE(spin);
  EXPECT_TRUE(spin->holds(machine.hart.memory()));
  machine.l1[kWord] = std::byte{1};
  EXPECT_FALSE(spin->holds(machine.hart.memory()));
}

TEST(Spin, ALoopThatCountsToItsEndIsNone) {
  Machine machine({load(3, 1), add(5, 5, 1), branch_if_unequal(5, 2, -2), kEcall});
  machine.hart.x[1] = kWord;
  machine.hart.x[2] = 1 << 30;
  EXPECT_FALSE(machine.spin());
}

TEST(Spin, AWalkThroughMemoryIsNoPoll) {
  const Machine machine({load(3, 1), add(1, 1, 4), branch_if_unequal(3, 0, -2), kEcall});
  EXPECT_FALSE(find_polls(machine.code)[0]);
}

}  // namespace
}  // namespace drypod::tile::riscv
