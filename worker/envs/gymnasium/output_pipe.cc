#include "worker/envs/gymnasium/output_pipe.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>

#include "core/job/option_variables.h"
#include "core/protocol/logs.h"

namespace eligo {
namespace {

constexpr size_t kPipeBytes = 64 << 10;  // All that one can hold.

}  // namespace

absl::StatusOr<Descriptor> OutputPipe::Open(Printer print) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) {
    return absl::FailedPreconditionError(
        absl::ErrnoToStatus(errno, "cannot make a pipe for what Python prints").message());
  }
  pipe_ = Descriptor(ends[0]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  print_ = std::move(print);
  return Descriptor(ends[1]);
}

void OutputPipe::Relay() {
  if (!pipe_.ok()) return;
  char bytes[kPipeBytes];
  const ssize_t size = read(pipe_.number(), bytes, sizeof bytes);
  if (size == 0) pipe_ = Descriptor();
  if (size > 0) held_.append(bytes, size);
  Pass(held_.size() > 2 * kPipeBytes ? held_.size() : held_.rfind('\n') + 1);
}

void OutputPipe::Pass(size_t bytes) {
  if (!print_) return;
  const std::string text = HidingVariables(std::string_view(held_).substr(0, bytes));
  std::fputs(AsPlainText(text).c_str(), stderr);
  print_(text);
  held_.erase(0, bytes);
}

}  // namespace eligo
