#pragma once

#include <string_view>

#include "absl/time/time.h"
#include "eligo/v1/status.pb.h"

namespace eligo::cli {

// A job's progress on standard error: a bar on a terminal, and a line every few seconds elsewhere.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { Clear(); }

  // May be called at any rate.
  void Show(const v1::Job& job);
  // A line of its own, above the bar. Nothing if it is empty.
  void Note(std::string_view text);
  void Clear();

 private:
  const bool terminal_;
  bool drawn_ = false;
  absl::Time next_ = absl::InfinitePast();
};

}  // namespace eligo::cli
