#pragma once

// The classes for memory of the core itself, in any kind of kernel.

#include "drypod/base.h"
#ifdef COMPILE_FOR_TRISC
#include "drypod/compute.h"
#endif

template <typename T, typename Address = uintptr_t>
class CoreLocalMem {
 public:
  DRYPOD_API CoreLocalMem(Address address) : pointer_(reinterpret_cast<T*>(address)) {}
  DRYPOD_API CoreLocalMem(T* pointer) : pointer_(pointer) {}

  DRYPOD_API T* get_unsafe_ptr() const { return pointer_; }
  DRYPOD_API Address get_address() const { return reinterpret_cast<Address>(pointer_); }
  DRYPOD_API T& operator[](uint32_t index) const { return pointer_[index]; }
  DRYPOD_API T& operator*() const { return *pointer_; }
  DRYPOD_API T* operator->() const { return pointer_; }
  DRYPOD_API explicit operator bool() const { return pointer_ != nullptr; }

  DRYPOD_API CoreLocalMem operator+(ptrdiff_t count) const { return pointer_ + count; }
  DRYPOD_API CoreLocalMem operator-(ptrdiff_t count) const { return pointer_ - count; }
  DRYPOD_API ptrdiff_t operator-(CoreLocalMem other) const { return pointer_ - other.pointer_; }
  DRYPOD_API CoreLocalMem& operator+=(ptrdiff_t count) { return *this = *this + count; }
  DRYPOD_API CoreLocalMem& operator-=(ptrdiff_t count) { return *this = *this - count; }
  DRYPOD_API CoreLocalMem& operator++() { return *this += 1; }
  DRYPOD_API CoreLocalMem& operator--() { return *this -= 1; }
  DRYPOD_API CoreLocalMem operator++(int) { return pointer_++; }
  DRYPOD_API CoreLocalMem operator--(int) { return pointer_--; }
  DRYPOD_API bool operator==(const CoreLocalMem& other) const { return pointer_ == other.pointer_; }
  DRYPOD_API bool operator<(const CoreLocalMem& other) const { return pointer_ < other.pointer_; }

 private:
  T* pointer_;
};

template <typename T>
class Scratchpad {
 public:
  DRYPOD_API explicit Scratchpad(ScratchpadBindingToken token) : token_(token) {}

  DRYPOD_API uint32_t get_base_address() const { return token_.address; }
  DRYPOD_API uint32_t size_in_bytes() const { return token_.bytes; }
  DRYPOD_API uint32_t size() const { return token_.bytes / sizeof(T); }
  DRYPOD_API CoreLocalMem<T> local_mem() const { return token_.address; }
  DRYPOD_API CoreLocalMem<T> begin() const { return local_mem(); }
  DRYPOD_API CoreLocalMem<T> end() const { return begin() + size(); }
  DRYPOD_API T& operator[](uint32_t index) const { return begin()[index]; }
  // These chips have no cache to keep in step.
  DRYPOD_API Scratchpad scoped_lock(uint32_t /*first*/ = 0, uint32_t /*count*/ = 0) const {
    return *this;
  }

 private:
  ScratchpadBindingToken token_;
};

class CircularBuffer {
 public:
  enum class AddrSelector { WRITE_PTR, READ_PTR };

  DRYPOD_API constexpr explicit CircularBuffer(uint32_t id) : id_(id) {}

  DRYPOD_API constexpr uint32_t get_cb_id() const { return id_; }
  DRYPOD_API void reserve_back(uint32_t pages) const { cb_reserve_back(id_, pages); }
  DRYPOD_API void push_back(uint32_t pages) const { cb_push_back(id_, pages); }
  DRYPOD_API void wait_front(uint32_t pages) const { cb_wait_front(id_, pages); }
  DRYPOD_API void pop_front(uint32_t pages) const { cb_pop_front(id_, pages); }
  DRYPOD_API bool pages_reservable_at_back(uint32_t pages) const {
    return cb_pages_reservable_at_back(id_, pages);
  }
  DRYPOD_API bool pages_available_at_front(uint32_t pages) const {
    return cb_pages_available_at_front(id_, pages);
  }
  DRYPOD_API uint32_t get_write_ptr() const { return view().fifo_wr_ptr; }
  DRYPOD_API uint32_t get_read_ptr() const { return view().fifo_rd_ptr; }
  DRYPOD_API constexpr uint32_t get_tile_size() const { return ::get_tile_size(id_); }
  DRYPOD_API constexpr uint32_t get_tile_hw() const { return ::get_tile_hw(id_); }
  DRYPOD_API constexpr DataFormat get_dataformat() const { return ::get_dataformat(id_); }

#ifdef COMPILE_FOR_TRISC
  DRYPOD_API uint32_t get_tile_address(uint32_t tile) const {
    return ckernel::get_tile_address(id_, tile);
  }
  template <typename T = uint32_t>
  DRYPOD_API T read_tile_value(uint32_t tile, uint32_t element) const {
    return ckernel::read_tile_value<T>(id_, tile, element);
  }
#endif

 protected:
  DRYPOD_API LocalCBInterface& view() const { return get_local_cb_interface(id_); }

 private:
  uint32_t id_;
};

class DataflowBuffer : public CircularBuffer {
 public:
  DRYPOD_API constexpr DataflowBuffer(uint32_t id) : CircularBuffer(id) {}

  DRYPOD_API constexpr uint16_t get_id() const { return get_cb_id(); }
  DRYPOD_API uint32_t get_entry_size() const { return view().fifo_page_size << cb_addr_shift; }
  DRYPOD_API uint32_t get_stride_size() const { return get_entry_size(); }
  DRYPOD_API uint32_t get_total_num_entries() const { return view().fifo_num_pages; }
  DRYPOD_API uint32_t get_total_size_bytes() const { return view().fifo_size << cb_addr_shift; }
  DRYPOD_API void evil_set_write_ptr(uint32_t address) const { view().fifo_wr_ptr = address; }
  DRYPOD_API void evil_set_read_ptr(uint32_t address) const { view().fifo_rd_ptr = address; }
  DRYPOD_API constexpr uint32_t get_tile_r_dim() const { return tt::constants::TILE_HEIGHT; }
  DRYPOD_API constexpr uint32_t get_tile_c_dim() const { return tt::constants::TILE_WIDTH; }
  DRYPOD_API constexpr uint32_t get_tile_num_faces() const { return 4; }
  DRYPOD_API void finish() const {}
};

template <CircularBuffer::AddrSelector kPointer>
struct CircularBufferView {
  const CircularBuffer& cb;
};
template <CircularBuffer::AddrSelector kPointer>
DRYPOD_API constexpr CircularBufferView<kPointer> use(const CircularBuffer& cb) {
  return {cb};
}
