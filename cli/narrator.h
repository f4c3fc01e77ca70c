#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"
#include "cli/progress_display.h"
#include "eligo/v1/status.pb.h"

namespace eligo::cli {

// Tells how `train` or `sweep` goes: in words, or to a program as lines of JSON (docs/commands.md).
class Narrator {
 public:
  explicit Narrator(bool events);

  bool events() const { return events_; }
  // Whether the program that it tells has gone.
  bool unheard() const;

  int Refuse(const absl::Status& status) const;
  // `job` is as it stands before training.
  void Start(const std::filesystem::path& folder, const v1::Job& job, std::string_view words);
  void Note(std::string_view text);
  void Tell(const v1::JobEvent& event);
  void Show(const v1::Job& job);
  // Of a sweep. `done` is from 0 to 1.
  void Show(double done, size_t finished_runs, size_t runs, std::string_view words);
  // These make room for the result.
  void End() { display_.Clear(); }
  void End(const v1::Job& job);

 private:
  const bool events_;
  ProgressDisplay display_;
  absl::Time next_event_;
};

}  // namespace eligo::cli
