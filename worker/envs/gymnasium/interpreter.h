#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "worker/envs/gymnasium/child.h"
#include "worker/envs/gymnasium/descriptor.h"
#include "worker/envs/gymnasium/output_pipe.h"

namespace eligo {

// The user's Python, running the package in python/, with a socket for commands and a block of
// memory that both sides see. The memory has no name, so nothing is left of it when both are gone.
// python/__main__.py describes the protocol. Not thread-safe. After an error, only the destructor
// may be called.
class Interpreter {
 public:
  // `label` shows in the list of processes. The user's PYTHONHASHSEED goes before `hash_seed`.
  // Fails with FailedPrecondition.
  static absl::StatusOr<std::unique_ptr<Interpreter>> Start(std::string_view label, int hash_seed,
                                                            absl::Duration patience,
                                                            const Printer& print = {});

  // A copy of this process, which has agreed to the command "fork".
  absl::StatusOr<std::unique_ptr<Interpreter>> Fork(absl::Duration patience);

  // Gives the environments a moment to close, unless a command has failed.
  ~Interpreter();

  // Sends one line, and returns the answer's. Fails with FailedPrecondition if this machine lacks a
  // package, and with DeadlineExceeded if `patience` passes in which `progress` does not change.
  // An error carries the Python traceback, also after a crash or a time-out.
  absl::StatusOr<std::string> Ask(std::string_view command, absl::Duration patience,
                                  const volatile int32_t* progress = nullptr);

  // Sizes the shared memory and maps it, once. It starts as zeros.
  absl::StatusOr<std::byte*> Share(size_t bytes);

 private:
  Interpreter() = default;

  // Makes the socket and the memory, and returns the socket's other end.
  absl::StatusOr<Descriptor> Connect();
  absl::StatusOr<std::string> AwaitAnswer(absl::Duration patience,
                                          const volatile int32_t* progress = nullptr);

  // Adds to `text` what comes within that time. False once the other side has closed.
  bool Receive(std::string& text, absl::Duration patience);
  // Adds all that comes before the other side closes or falls silent.
  void Drain(std::string& text);

  Descriptor socket_;
  Descriptor memory_;
  OutputPipe output_;
  std::span<std::byte> shared_;
  std::unique_ptr<Child> child_;
  bool failed_ = false;
};

}  // namespace eligo
