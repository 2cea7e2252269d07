#pragma once

#include <stdint.h>

// Where TT-Metalium's firmware keeps things in L1, in the release that drypod supports. This file
// is compiled for the emulator and for kernels, which check it against that release's headers.
namespace drypod::abi {

// What the host writes before it starts a core. Offsets count from `base[0]`, and the arrays of
// five are by processor.
struct LaunchMessage {
  uint32_t base[4];  // by kind of core
  uint16_t semaphores[4];
  uint16_t buffers;
  uint16_t remote_buffers;
  uint16_t arguments[5][2];
  uint32_t mode;
  uint32_t code[5];
  uint32_t code_bytes[6];
  uint64_t buffer_mask;
  uint32_t details[2];
  uint32_t enabled;  // a bit for each processor, but the first compute one stands for all three
  uint32_t more_details[7];
};

struct BufferSettings {
  uint32_t address;
  uint32_t bytes;
  uint32_t pages;
  uint32_t page_bytes;
};

// The top byte of a core's go word.
enum GoSignal : uint8_t { kDone = 0, kStartFirmware = 0x40, kStartKernels = 0x80 };

// In rising order.
struct FirmwareMap {
  uint32_t launch_message;
  uint32_t go_word;
  uint32_t zeros;  // the mailboxes end here
  uint32_t code;
  uint32_t routing_table;
  uint32_t connections;
  uint32_t packet_headers;
};
inline constexpr FirmwareMap kWormholeFirmware{0x20, 0x4A0, 0x3420, 0x3A20, 0x7340, 0x7DD0, 0x8060};
inline constexpr FirmwareMap kBlackholeFirmware{0x70,   0x4F0,  0x34E0, 0x3AE0,
                                                0x85E0, 0x9070, 0x9300};

// How a worker reaches a router of the fabric. Every core has 16 of them.
struct Connection {
  uint32_t first_slot;
  uint32_t handshake;
  uint32_t worker_details;
  uint32_t cursor;
  uint16_t slot_bytes;
  uint8_t direction;
  uint8_t x;
  uint8_t y;
  uint8_t slots;
  uint16_t stream;
};

}  // namespace drypod::abi
