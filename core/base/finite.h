#pragma once

#include <span>

namespace eligo {

// Vectorised.
bool AllFinite(std::span<const float> values);
bool AllFinite(std::span<const double> values);

}  // namespace eligo
