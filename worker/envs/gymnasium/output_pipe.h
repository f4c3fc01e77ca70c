#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "worker/envs/gymnasium/descriptor.h"
#include "worker/printer.h"

namespace eligo {

// Takes what a child prints to a Printer, and to this process's standard error. It has no thread:
// whoever waits for the child also waits for `descriptor`. One that is not opened does nothing.
class OutputPipe {
 public:
  // Returns the child's end.
  absl::StatusOr<Descriptor> Open(Printer print);

  // Negative if nothing can come.
  int descriptor() const { return pipe_.number(); }

  // Passes on the whole lines that have come, so that those of several children do not mix.
  void Relay();
  // Passes on the rest.
  void Flush() { Pass(held_.size()); }

 private:
  void Pass(size_t bytes);

  Descriptor pipe_;
  Printer print_;
  std::string held_;
};

}  // namespace eligo
