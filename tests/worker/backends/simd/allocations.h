#pragma once

#include <cstdint>

namespace eligo::simd {

// The bytes that this program has asked of `operator new` so far. Freeing does not lower it.
int64_t AllocatedBytes();

}  // namespace eligo::simd
