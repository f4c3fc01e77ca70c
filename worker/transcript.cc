#include "worker/transcript.h"

#include <utility>

#include "core/protocol/logs.h"

namespace eligo {
namespace {

constexpr auto kSendingInterval = std::chrono::milliseconds(200);

}  // namespace

void Transcript::Add(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  // Counted as it will be kept, and cut well before that, so that what is kept has no gap.
  unsent_ += AsPlainText(text);
  if (unsent_.size() > 3 * kKeptLogBytes) unsent_.erase(0, unsent_.size() - 2 * kKeptLogBytes);
  if (!unsent_.empty() && std::chrono::steady_clock::now() >= due_) Send();
}

void Transcript::Flush() {
  const std::scoped_lock lock(mutex_);
  if (!unsent_.empty()) Send();
}

void Transcript::Send() {
  ToCoordinator envelope;
  envelope.message.set_job_id(job_id_);
  envelope.message.mutable_printed()->set_text(std::exchange(unsent_, {}));
  send_(std::move(envelope));
  due_ = std::chrono::steady_clock::now() + kSendingInterval;
}

}  // namespace eligo
