#pragma once

namespace eligo {

// The version, and a hash of the toolchain and of the sources that compute: "0.1.0+3f9a2c1e".
const char* BuildId();

}  // namespace eligo
