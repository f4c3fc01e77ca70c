#pragma once

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "cli/commands.h"

namespace eligo::cli {

// Whether SIGINT or SIGTERM has come since CatchInterrupt.
inline std::atomic<bool> interrupted = false;

// The first signal asks the command to wind down, and the second ends the process.
inline void CatchInterrupt() {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int) {
      if (interrupted.exchange(true)) _exit(kInterrupted);
    });
  }
}

}  // namespace eligo::cli
