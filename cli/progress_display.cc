#include "cli/progress_display.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <format>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/output.h"
#include "core/base/text.h"

namespace eligo::cli {
namespace {

constexpr int kBarWidth = 16;

// `stop.mean_return` may end the job sooner.
std::string TimeLeft(const v1::Job& job) {
  const double steps = std::max<int64_t>(0, job.stop_steps() - job.steps());
  const absl::Duration left =
      absl::Ceil(absl::Seconds(steps / job.steps_per_second()), absl::Seconds(1));
  return absl::StrCat(", at most ", absl::FormatDuration(left), " left");
}

}  // namespace

ProgressDisplay::ProgressDisplay(absl::Time first_at)
    : terminal_(isatty(STDERR_FILENO) != 0), next_(first_at) {}

bool ProgressDisplay::due() const { return absl::Now() >= next_; }

void ProgressDisplay::Show(const v1::Job& job) {
  if (job.steps_per_second() <= 0 || !due()) return;
  const double done = std::min(1.0, 1.0 * job.steps() / job.stop_steps());
  if (!terminal_) return Show(done, DescribeProgress(job) + TimeLeft(job));
  // Short enough for 80 columns, however long the run is.
  Show(done,
       std::format("{}%{}, {} steps/s{}", static_cast<int>(100 * done),
                   job.has_mean_return() ? std::format(", return {:.4g}", job.mean_return()) : "",
                   FormatCount(job.steps_per_second()), TimeLeft(job)));
}

void ProgressDisplay::Show(double done, std::string line) {
  next_ = absl::Now() + (terminal_ ? absl::Milliseconds(50) : absl::Seconds(5));
  if (!terminal_) return Say(line);
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const size_t width = (size.ws_col > 0 ? size.ws_col : 80) - 1;
  // The bar takes what the words leave, since a line that wraps cannot be drawn over.
  const int bar = std::clamp(static_cast<int>(width - line.size()) - 3, 4, kBarWidth);
  const int full = done * bar;
  line = absl::StrCat("[", std::string(full, '#'), std::string(bar - full, '.'), "] ", line);
  std::fprintf(stderr, "\r%s\x1b[K", line.substr(0, width).c_str());
  drawn_ = true;
}

void ProgressDisplay::Note(std::string_view text) {
  if (text.empty()) return;
  Clear();
  Say(text);
}

void ProgressDisplay::Clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace eligo::cli
