#include "worker/envs/gymnasium/interpreter.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/steady_time.h"
#include "core/base/text.h"
#include "core/job/option_variables.h"
#include "core/job/wording.h"
#include "worker/abandonment.h"
#include "worker/envs/gymnasium/package.h"

namespace eligo {
namespace {

// An answer's first character.
constexpr char kDone = '.';
constexpr char kFailed = '!';
constexpr char kLacking = '?';

// How often a wait looks at the child and at its progress.
constexpr absl::Duration kGlance = absl::Milliseconds(50);
// For a child to say its last words, or to close its environments.
constexpr absl::Duration kGrace = absl::Seconds(2);

absl::Status Unfit(const absl::Status& status) {
  return absl::FailedPreconditionError(status.message());
}

// With whatever the child wrote before it ended.
std::string WithLastWords(std::string_view what, std::string_view words) {
  return Printable(
      absl::StripTrailingAsciiWhitespace(absl::StrCat(what, "\n", HidingVariables(words))));
}

// If it fails the child is gone, and reading tells why.
void SendDescriptors(int socket, const std::array<int, 3>& descriptors) {
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptors)] = {};
  const msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof descriptors);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof descriptors);
  TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Interpreter>> Interpreter::Start(std::string_view label,
                                                                int hash_seed,
                                                                absl::Duration patience,
                                                                const Printer& print) {
  std::unique_ptr<Interpreter> interpreter(new Interpreter);
  Descriptor output;
  if (print) {
    ELIGO_ASSIGN_OR_RETURN(output, interpreter->output_.Open(print));
  }
  ELIGO_ASSIGN_OR_RETURN(const Descriptor far_end, interpreter->Connect());
  const Descriptor package(memfd_create("eligo-bridge", MFD_CLOEXEC));
  const std::string_view source = BridgePackage();
  if (!package.ok() ||
      write(package.number(), source.data(), source.size()) != std::ssize(source)) {
    return Unfit(absl::ErrnoToStatus(errno, "cannot set up a Python process"));
  }

  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here sets a variable.
  const std::string_view chosen = absl::NullSafeStringView(std::getenv("ELIGO_PYTHON"));
  const std::string python(chosen.empty() ? "python3" : chosen);
  auto child = Child::Start(
      {.words = {python, "-u", absl::StrCat("/proc/self/fd/", package.number()),
                 absl::StrCat(far_end.number()), absl::StrCat(interpreter->memory_.number()),
                 std::string(label)},
       // A shard has one thread, sets of strings keep their order for a seed, and JAX
       // leaves room on its GPU for the other processes.
       .defaults = {"OMP_NUM_THREADS=1", absl::StrCat("PYTHONHASHSEED=", hash_seed),
                    "XLA_PYTHON_CLIENT_PREALLOCATE=false"},
       .inherited = {package.number(), far_end.number(), interpreter->memory_.number()},
       .output = output.ok() ? output.number() : STDERR_FILENO});
  const auto unusable = [&](std::string_view how, const absl::Status& why) {
    return absl::FailedPreconditionError(
        absl::StrCat("the Python interpreter ", Quoted(python), " ", how, why.message(),
                     "; name one that has Gymnasium with `export ELIGO_PYTHON=/path/to/python`"));
  };
  if (!child.ok()) return unusable("", child.status());
  interpreter->child_ = *std::move(child);
  const absl::Status greeted = interpreter->Ask("greet", patience).status();
  if (!greeted.ok()) return unusable("does not work as Python 3.8 or newer: ", greeted);
  return interpreter;
}

absl::StatusOr<std::unique_ptr<Interpreter>> Interpreter::Fork(absl::Duration patience) {
  std::unique_ptr<Interpreter> copy(new Interpreter);
  ELIGO_ASSIGN_OR_RETURN(const Descriptor far_end, copy->Connect());
  const auto fork = [&](int watched) -> absl::StatusOr<pid_t> {
    failed_ = true;
    SendDescriptors(socket_.number(), {far_end.number(), copy->memory_.number(), watched});
    ELIGO_ASSIGN_OR_RETURN(const std::string answer, AwaitAnswer(patience));
    if (pid_t pid = 0; absl::SimpleAtoi(answer, &pid) && pid > 1) return pid;
    return absl::InternalError("Python did not fork");
  };
  ELIGO_ASSIGN_OR_RETURN(copy->child_, Child::Adopt(fork));
  ELIGO_RETURN_IF_ERROR(copy->Ask("greet", patience).status());
  return copy;
}

absl::StatusOr<Descriptor> Interpreter::Connect() {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  socket_ = Descriptor(ends[0]);
  Descriptor far_end(ends[1]);
  memory_ = Descriptor(memfd_create("eligo-batch", MFD_CLOEXEC));
  if (far_end.ok() && memory_.ok()) return far_end;
  return Unfit(absl::ErrnoToStatus(errno, "cannot set up a Python process"));
}

Interpreter::~Interpreter() {
  if (child_ != nullptr && !failed_) {
    shutdown(socket_.number(), SHUT_WR);
    for (absl::Duration left = kGrace; left > kGlance && !child_->AwaitEnd(kGlance);
         left -= kGlance) {
      output_.Relay();
    }
  }
  output_.Relay();
  output_.Flush();
  if (!shared_.empty()) munmap(shared_.data(), shared_.size());
}

absl::StatusOr<std::string> Interpreter::Ask(std::string_view command, absl::Duration patience,
                                             const volatile int32_t* progress) {
  failed_ = true;
  const std::string line = absl::StrCat(command, "\n");
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = send(socket_.number(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) break;  // The child is gone, and reading tells why.
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return AwaitAnswer(patience, progress);
}

absl::StatusOr<std::string> Interpreter::AwaitAnswer(absl::Duration patience,
                                                     const volatile int32_t* progress) {
  std::string answer;
  int32_t seen = -1;
  absl::Duration waited;
  while (true) {
    const auto before = std::chrono::steady_clock::now();
    const bool open = Receive(answer, kGlance);
    if (answer.starts_with(kDone) && answer.ends_with('\n')) {
      failed_ = false;
      return answer.substr(1, answer.size() - 2);
    }
    if (answer.starts_with(kFailed) || answer.starts_with(kLacking)) {
      Drain(answer);
      failed_ = false;  // It closes its environments now.
      return absl::Status(answer.starts_with(kLacking) ? absl::StatusCode::kFailedPrecondition
                                                       : absl::StatusCode::kInvalidArgument,
                          Printable(absl::StripAsciiWhitespace(HidingVariables(answer.substr(1)))));
    }
    // The socket alone would not tell: the child's own children may hold it open.
    const std::optional<std::string> end = child_->AwaitEnd(open ? absl::ZeroDuration() : kGrace);
    if (end || !open) {
      Drain(answer);
      return absl::InternalError(
          WithLastWords(absl::StrCat("Python ", end.value_or("closed its link to eligo")), answer));
    }
    if (Abandonment::Abandoned()) {
      child_->Signal(SIGKILL);
      return absl::AbortedError("the job was taken off this worker");
    }
    // Time in which this process was stopped, as by Ctrl-Z, is not the child's.
    waited += std::min(absl::FromChrono(std::chrono::steady_clock::now() - before), 2 * kGlance);
    if (const int32_t now = progress != nullptr ? *progress : seen; now != seen) {
      seen = now;
      waited = {};
    }
    if (waited > patience) {
      child_->Signal(SIGUSR1);
      Drain(answer);
      return absl::DeadlineExceededError(
          WithLastWords(absl::StrCat("timed out after ", absl::ToDoubleSeconds(patience),
                                     " s; if it is only slow, raise env.timeout_seconds"),
                        answer));
    }
  }
}

absl::StatusOr<std::byte*> Interpreter::Share(size_t bytes) {
  void* start = ftruncate(memory_.number(), bytes) != 0
                    ? MAP_FAILED
                    : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.number(), 0);
  if (start == MAP_FAILED) {
    return Unfit(absl::ErrnoToStatus(
        errno, absl::StrCat("cannot share ", FormatBytes(bytes), " of memory with Python")));
  }
  memory_ = Descriptor();
  shared_ = {static_cast<std::byte*>(start), bytes};
  return shared_.data();
}

bool Interpreter::Receive(std::string& text, absl::Duration patience) {
  // The socket first: whatever was printed before an answer is then seen with it.
  pollfd waits[] = {{.fd = socket_.number(), .events = POLLIN}, {.events = POLLIN}};
  for (const absl::Time end = SteadyNow() + patience; waits[0].revents == 0;) {
    waits[1].fd = output_.descriptor();
    const int64_t left = absl::ToInt64Milliseconds(end - SteadyNow());
    if (left < 0 || poll(waits, std::size(waits), static_cast<int>(left)) <= 0) break;
    if (waits[1].revents != 0) output_.Relay();
  }
  output_.Flush();
  if (waits[0].revents == 0) return true;
  char bytes[4096];
  const ssize_t size = recv(socket_.number(), bytes, sizeof bytes, 0);
  if (size > 0) text.append(bytes, size);
  return size > 0;
}

void Interpreter::Drain(std::string& text) {
  for (size_t size = text.size(); Receive(text, kGrace) && text.size() > size;) size = text.size();
}

}  // namespace eligo
