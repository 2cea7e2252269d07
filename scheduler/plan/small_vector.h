#pragma once

#include <boost/container/small_vector.hpp>

namespace drypod::scheduler::plan {

// For lists that are usually short. Holding them inline keeps a large plan's passes in the caches.
template <typename Item, size_t kInline = 2>
using SmallVector = boost::container::small_vector<Item, kInline>;

}  // namespace drypod::scheduler::plan
