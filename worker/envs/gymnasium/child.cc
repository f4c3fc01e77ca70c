#include "worker/envs/gymnasium/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/status_macros.h"
#include "core/job/option_variables.h"

namespace eligo {
namespace {

absl::StatusOr<pid_t> Spawn(Child::Command& command) {
  std::vector<char*> words;
  words.reserve(command.words.size() + 1);
  for (std::string& word : command.words) words.push_back(word.data());
  words.push_back(nullptr);
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    // An environment that prints its variables would put these in its job's log.
    const std::string_view setting = *variable;
    if (setting.starts_with("ELIGO_TOKEN=") || setting.starts_with(kOptionVariablePrefix)) continue;
    variables.push_back(*variable);
  }
  for (std::string& setting : command.defaults) {
    const std::string name = setting.substr(0, setting.find('='));
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here sets a variable.
    if (std::getenv(name.c_str()) == nullptr) variables.push_back(setting.data());
  }
  variables.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, command.output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, command.output, STDERR_FILENO);
  // Onto itself, which clears close-on-exec in the child alone.
  for (const int kept : command.inherited) posix_spawn_file_actions_adddup2(&files, kept, kept);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, words[0], &files, &attributes, words.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot be run");
  return pid;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Child>> Child::Start(Command command) {
  return Tie([&](int watched) {
    command.inherited.push_back(watched);
    return Spawn(command);
  });
}

absl::StatusOr<std::unique_ptr<Child>> Child::Adopt(
    absl::FunctionRef<absl::StatusOr<pid_t>(int watched)> fork) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  // Only for this moment, since nothing here would reap other orphans.
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) return absl::ErrnoToStatus(errno, "cannot adopt");
  absl::StatusOr<std::unique_ptr<Child>> child = Tie(fork);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  return child;
}

absl::StatusOr<std::unique_ptr<Child>> Child::Tie(
    absl::FunctionRef<absl::StatusOr<pid_t>(int watched)> start) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot be given a pipe");
  const Descriptor watched(ends[0]);
  Descriptor lifeline(ends[1]);
  ELIGO_ASSIGN_OR_RETURN(const pid_t pid, start(watched.number()));
  std::unique_ptr<Child> child(new Child(pid, std::move(lifeline)));
  // These settings belong to the open pipe, which the child shares.
  if (fcntl(watched.number(), F_SETOWN, -pid) != 0 ||
      fcntl(watched.number(), F_SETSIG, SIGKILL) != 0 ||
      fcntl(watched.number(), F_SETFL, O_ASYNC) != 0) {
    return absl::ErrnoToStatus(errno, "cannot be tied to this process");
  }
  return child;
}

Child::~Child() {
  Signal(SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Child::Signal(int signal) const { kill(-pid_, signal); }

std::optional<std::string> Child::AwaitEnd(absl::Duration patience) const {
  constexpr absl::Duration kPause = absl::Milliseconds(1);
  for (;; patience -= kPause) {
    siginfo_t end{};
    waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid != 0) {
      if (end.si_code == CLD_EXITED) return absl::StrCat("exited with status ", end.si_status);
      return absl::StrCat("was killed by SIG",
                          absl::NullSafeStringView(sigabbrev_np(end.si_status)));
    }
    if (patience <= absl::ZeroDuration()) return std::nullopt;
    absl::SleepFor(kPause);
  }
}

}  // namespace eligo
