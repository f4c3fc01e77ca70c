// Which elements of an observation are left as they are, and which share their statistics.
#include "worker/model/observation_uses.h"

#include <string>

#include "tests/support/status.h"
#include "tests/worker/model/models.h"

namespace eligo {
namespace {

// For an observation [2, 3] and nodes that end in "out". Each element is "r" if it is raw, the
// number of its group, or "." if it is normalised by itself.
std::string Uses(std::string_view nodes) {
  v1::JobSpec spec;
  spec.mutable_normalize()->set_observations(true);
  spec.mutable_normalize()->set_by_use(true);
  const ObservationUses uses = ObservationUses::Of(spec, DiscreteTask({2, 3}, {2}),
                                                   BuildNodes(std::string(nodes), {2, 3}).value())
                                   .value();
  std::string marks;
  for (const bool raw : uses.raw) marks += raw ? 'r' : '.';
  for (char number = '0'; const ObservationUses::Group& group : uses.groups) {
    for (const ObservationUses::Member& member : group) marks[member.element] = number;
    ++number;
  }
  return marks;
}

TEST(ObservationUses, FollowEachElementToItsFirstRealUse) {
  constexpr std::string_view kColumns =
      "{name: flags, inputs: [observation], slice: {axis: 1, stop: 1}},"
      "{name: rest, inputs: [observation], slice: {axis: 1, start: 1}},";
  const std::pair<std::string_view, std::string_view> examples[] = {
      {"{name: in, inputs: [observation], flatten: {}}", "......"},
      {"{name: in, inputs: [observation], reshape: {shape: [1, 2, 3]}}", "012012"},
      {"{name: in, inputs: [observation], permute: {axes: [1, 0]}}", "000111"},
      {"{name: in, inputs: [observation], abs: {}}", "rrrrrr"},
      {"{name: in, inputs: [flags, rest], multiply: {}}", "r01r01"},
      {"{name: zero, constant: {values: 0}}, {name: in, inputs: [flags, rest, zero], where: {}}",
       "r01r01"},
      {"{name: log, inputs: [flags], log: {}}, {name: in, inputs: [rest, log], concat: {axis: 1}}",
       "r01r01"},
  };
  for (const auto& [nodes, marks] : examples) {
    EXPECT_EQ(Uses(absl::StrCat(kColumns, nodes, ", {name: out, inputs: [in], linear: {size: 2}}")),
              marks)
        << nodes;
  }
}

}  // namespace
}  // namespace eligo
