#pragma once

#include <cstdint>
#include <functional>

namespace drypod {

// Calls `work(i)` for each i below `count`, and returns when all have returned. The caller takes
// parts itself, as do up to `helpers` tasks that it gives to `schedule`. Those may start late, or
// never. `work` must not throw.
void share_work(int64_t count, int64_t helpers,
                const std::function<void(std::function<void()>)>& schedule,
                const std::function<void(int64_t)>& work);

}  // namespace drypod
