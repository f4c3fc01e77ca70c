#include "worker/device/crew.h"

#include <algorithm>
#include <latch>
#include <optional>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/lack_of_memory.h"
#include "core/base/status_macros.h"
#include "worker/abandonment.h"

namespace eligo::device {

absl::Status Crew::Run(size_t count, absl::FunctionRef<absl::Status(size_t)> work) {
  const size_t threads = std::min(threads_, count);
  try {
    while (others_.size() + 1 < threads) others_.emplace_back(/*spin=*/true);
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat("it cannot start a thread: ", error.what()));
  }

  std::vector<absl::Status> statuses(threads);
  const auto share = [&](size_t thread) {
    absl::Status& status = statuses[thread];
    const size_t end = count * (thread + 1) / threads;
    for (size_t index = count * thread / threads; index < end && status.ok(); ++index) {
      status = CatchingLackOfMemory("the worker", [&] { return work(index); });
    }
  };
  std::latch unfinished(threads - 1);
  for (size_t thread = 1; thread < threads; ++thread) {
    others_[thread - 1].Post([&, thread, dropped = Abandonment::Current()] {
      std::optional<Abandonment> abandonment;
      if (dropped != nullptr) abandonment.emplace(*dropped);
      share(thread);
      unfinished.count_down();
    });
  }
  share(0);
  unfinished.wait();
  for (const absl::Status& status : statuses) ELIGO_RETURN_IF_ERROR(status);
  return absl::OkStatus();
}

}  // namespace eligo::device
