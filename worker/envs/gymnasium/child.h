#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "worker/envs/gymnasium/descriptor.h"

namespace eligo {

// A process that cannot outlive this one, and whose own children cannot either.
//
// It leads a session of its own, so a terminal's Ctrl-C does not reach it. It holds the reading end
// of a pipe, set up so that the kernel sends SIGKILL to its whole process group when the writing
// end closes, which it does however this process ends. PR_SET_PDEATHSIG would reach only the child,
// and would fire as soon as the thread that started it ended.
class Child {
 public:
  struct Command {
    std::vector<std::string> words;     // The first is looked up on the PATH.
    std::vector<std::string> defaults;  // NAME=VALUE, for variables that this process lacks.
    std::vector<int> inherited;         // Descriptors, which keep their numbers.
    int output = STDERR_FILENO;         // Where all that it prints goes.
  };

  // The child reads nothing. Fails with NotFound if there is no such program.
  static absl::StatusOr<std::unique_ptr<Child>> Start(Command command);

  // For a process that another child makes. `fork` hands on the pipe's reading end, and returns the
  // id of a process that has been orphaned meanwhile.
  static absl::StatusOr<std::unique_ptr<Child>> Adopt(
      absl::FunctionRef<absl::StatusOr<pid_t>(int watched)> fork);

  // Kills the process group.
  ~Child();

  // To the process group.
  void Signal(int signal) const;

  // "exited with status 3" or "was killed by SIGSEGV", or nothing if it still runs by then.
  std::optional<std::string> AwaitEnd(absl::Duration patience) const;

 private:
  static absl::StatusOr<std::unique_ptr<Child>> Tie(
      absl::FunctionRef<absl::StatusOr<pid_t>(int watched)> start);

  Child(pid_t pid, Descriptor lifeline) : pid_(pid), lifeline_(std::move(lifeline)) {}

  const pid_t pid_;  // Not reaped before the destructor, so it never names another process.
  const Descriptor lifeline_;
};

}  // namespace eligo
