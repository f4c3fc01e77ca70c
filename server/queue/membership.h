#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/events/event_context.h"

namespace eligo {

// Which workers are connected and alive.
class Membership {
 public:
  Roster& roster() { return roster_; }
  const Roster& roster() const { return roster_; }

  void Connect(WorkerId worker, absl::Time now) { last_heard_[worker] = now; }
  // False if the worker is not connected.
  bool Hear(WorkerId worker, absl::Time now);
  // Puts the worker on the roster, or dismisses it.
  void Greet(WorkerId id, const v1::Hello& hello, EventContext& context);
  // Tells the worker to go; its connection ends after that message.
  static void Dismiss(WorkerId worker, std::string_view reason, bool permanent,
                      EventContext& context);
  void Forget(WorkerId worker);

  // Those that have said nothing for too long. Called at every tick.
  std::vector<WorkerId> Silent(const EventContext& context);

 private:
  Roster roster_;
  std::map<WorkerId, absl::Time> last_heard_;  // Also of those that have not said hello.
  absl::Time last_tick_;
};

}  // namespace eligo
