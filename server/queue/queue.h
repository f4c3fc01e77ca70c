#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "server/queue/claim.h"

namespace eligo {

// The jobs that want slots and have none, and whose turn it is. It does not own the claims.
class Queue {
 public:
  using Line = std::map<uint64_t, Claim*>;                 // Oldest first.
  using Lines = std::map<Standing, Line, std::greater<>>;  // Highest priority first.

  Standing StandingOf(const v1::Job& job) {
    const auto [owner, added] = owners_.emplace(job.owner(), static_cast<int>(owners_.size()));
    if (added) last_served_.push_back(0);
    return {job.priority(), owner->second};
  }

  void Add(Claim& claim) { lines_[claim.standing][claim.number] = &claim; }
  void Remove(const Claim& claim) {
    const auto line = lines_.find(claim.standing);
    if (line == lines_.end()) return;
    line->second.erase(claim.number);
    if (line->second.empty()) lines_.erase(line);
  }
  void Clear() { lines_.clear(); }
  bool contains(const Claim& claim) const {
    return lines_.contains(claim.standing) && lines_.at(claim.standing).contains(claim.number);
  }
  const Lines& lines() const { return lines_; }

  // A number above all before it.
  uint64_t NextTurn() { return ++clock_; }
  // One of the owner's jobs has begun to train, or has ended.
  void MarkServed(const Standing& standing) { last_served_[standing.owner] = NextTurn(); }
  uint64_t last_served(const Standing& standing) const { return last_served_[standing.owner]; }

 private:
  Lines lines_;
  std::map<std::string, int> owners_;
  std::vector<uint64_t> last_served_;  // By owner.
  uint64_t clock_ = 0;
};

}  // namespace eligo
