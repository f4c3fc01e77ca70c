#pragma once

#include <atomic>

namespace eligo {

// While it exists, the calling thread works for something that may be dropped. A wait that could be
// long asks `Abandoned`. One at a time.
class Abandonment {
 public:
  explicit Abandonment(const std::atomic<bool>& dropped) { dropped_ = &dropped; }
  Abandonment(const Abandonment&) = delete;
  ~Abandonment() { dropped_ = nullptr; }

  // For another thread that is to share the work. Null if there is none.
  static const std::atomic<bool>* Current() { return dropped_; }
  static bool Abandoned() { return dropped_ != nullptr && *dropped_; }

 private:
  static inline thread_local const std::atomic<bool>* dropped_ = nullptr;
};

}  // namespace eligo
