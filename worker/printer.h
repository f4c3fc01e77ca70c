#pragma once

#include <functional>
#include <string_view>

namespace eligo {

// Takes what a job's environments print, from any thread. While they are waited for it also gets
// empty text now and then. Without one, they print to this process's standard error alone.
using Printer = std::function<void(std::string_view)>;

}  // namespace eligo
