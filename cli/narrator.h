#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"
#include "cli/progress_display.h"
#include "eligo/v1/status.pb.h"

namespace eligo::cli {

// Tells how `train` goes: in words, or to a program as lines of JSON (docs/commands.md).
class Narrator {
 public:
  explicit Narrator(bool events);

  // Whether the program that it tells has gone.
  bool unheard() const;

  int Refuse(const absl::Status& status) const;
  // `job` is as it stands before training.
  void Start(const std::filesystem::path& folder, const v1::Job& job, std::string_view words);
  void Note(std::string_view text);
  void Tell(const v1::JobEvent& event);
  void Show(const v1::Job& job);
  // Makes room for the result.
  void End(const v1::Job& job);

 private:
  const bool events_;
  ProgressDisplay display_;
};

}  // namespace eligo::cli
