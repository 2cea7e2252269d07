// Debian 12 has these two functions in versions that manylinux_2_34 lacks. The wheel's programs
// link to the definitions here, which are hidden, so other libraries in the process keep their own.

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <mutex>

namespace drypod {

// arc4random, which came with glibc 2.36. LLVM's library calls it.
uint32_t random_word() asm("arc4random");
uint32_t random_word() {
  uint32_t word = 0;
  if (getentropy(&word, sizeof word) != 0) std::abort();
  return word;
}

// std::condition_variable::wait, to which GCC 12 gave a new version.
void wait_on(std::condition_variable& condition, std::unique_lock<std::mutex>& lock) asm(
    "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");
void wait_on(std::condition_variable& condition, std::unique_lock<std::mutex>& lock) {
  pthread_cond_wait(condition.native_handle(), lock.mutex()->native_handle());
}

}  // namespace drypod
