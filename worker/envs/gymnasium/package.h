#pragma once

#include <string_view>

namespace eligo {

// The folder python/ as a zip file that Python can run. The build generates the definition.
std::string_view BridgePackage();

}  // namespace eligo
