// The interface that Tenstorrent's driver expects of a simulator library. It is described in
// docs/libttsim_api.md of github.com/tenstorrent/ttsim.

#include <cstdlib>

#include "drypod.h"
#include "drypod/launcher/frontends/ttnn/simulator.h"

namespace ttnn = drypod::launcher::ttnn;

DRYPOD_API uint32_t libttsim_pci_config_rd32(uint32_t device, uint32_t offset) {
  return ttnn::read_configuration(device, offset);
}

DRYPOD_API void libttsim_pci_mem_wr_bytes(uint64_t address, const void* data, uint32_t bytes) {
  ttnn::write(address, {static_cast<const std::byte*>(data), bytes});
}

DRYPOD_API void libttsim_pci_mem_rd_bytes(uint64_t address, void* data, uint32_t bytes) {
  ttnn::read(address, {static_cast<std::byte*>(data), bytes});
}

// The pod starts and ends by itself, keeps no clock, and never reaches into the host's memory.
DRYPOD_API void libttsim_init() {}
DRYPOD_API void libttsim_exit() {}
DRYPOD_API void libttsim_clock(uint32_t /*cycles*/) {}
DRYPOD_API void libttsim_set_pci_dma_mem_callbacks(void* /*read*/, void* /*write*/) {}

// The driver looks these up, but calls them only for chips that have no windows.
DRYPOD_API void libttsim_tile_rd_bytes() { std::abort(); }
DRYPOD_API void libttsim_tile_wr_bytes() { std::abort(); }
