#pragma once

#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "eligo/v1/status.pb.h"

namespace eligo::cli {

// Progress on standard error: a bar on a terminal, and a line every few seconds elsewhere.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(absl::Time first_at = absl::InfinitePast());
  ProgressDisplay(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { Clear(); }

  // May be called at any rate.
  void Show(const v1::Job& job);
  // For other work, whenever it is due. `done` is from 0 to 1.
  bool due() const;
  void Show(double done, std::string line);
  // A line of its own, above the bar. Nothing if it is empty.
  void Note(std::string_view text);
  void Clear();

 private:
  const bool terminal_;
  bool drawn_ = false;
  absl::Time next_;
};

}  // namespace eligo::cli
