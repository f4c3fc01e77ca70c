#pragma once

namespace eligo {

// The two outputs that a gradient is taken of.
enum Head { kActor, kCritic, kHeads };

}  // namespace eligo
