#include "worker/games/roles.h"

#include <fnmatch.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/status_macros.h"
#include "core/job/limits.h"
#include "core/job/wording.h"

namespace eligo {
namespace {

using Seat = v1::Game::Seat;

struct Group {
  std::string name;
  std::vector<const Seat*> seats;
};

bool SameSpaces(const Seat& one, const Seat& other) {
  return google::protobuf::util::MessageDifferencer::Equals(one.task(), other.task());
}

// As "adversary" for "adversary_0". Empty if that cannot be a policy's name.
std::string StemOf(std::string agent) {
  agent.erase(agent.find_last_not_of("0123456789_- ") + 1);
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return agent.size() <= kMaxPolicyNameBytes && std::ranges::all_of(agent, plain) ? agent : "";
}

std::vector<Group> GroupBySpaces(const v1::Game& game) {
  std::vector<Group> groups;
  for (const Seat& seat : game.seats()) {
    const std::string stem = StemOf(std::string(seat.agent()));
    auto group = std::ranges::find_if(
        groups, [&](const Group& each) { return SameSpaces(*each.seats[0], seat); });
    if (group == groups.end()) group = groups.insert(group, {.name = stem});
    if (group->name != stem) group->name.clear();
    group->seats.push_back(&seat);
  }
  std::multiset<std::string> stems;
  for (const Group& group : groups) stems.insert(group.name);
  // No stem ends in a digit.
  for (int i = 0; Group& group : groups) {
    if (group.name.empty() || stems.count(group.name) > 1) group.name = absl::StrCat("policy_", i);
    ++i;
  }
  return groups;
}

absl::StatusOr<std::vector<Group>> GroupByName(const v1::AgentsSpec& spec, const v1::Game& game) {
  std::map<const Seat*, std::string> names;
  for (const auto& [name, patterns] : std::map<std::string, v1::AgentsSpec::Patterns>(
           spec.policies().begin(), spec.policies().end())) {
    for (const std::string& pattern : patterns.values()) {
      const std::string glob =
          absl::StrReplaceAll(pattern, {{"?", "\\?"}, {"[", "\\["}, {"\\", "\\\\"}});
      bool matched = false;
      for (const Seat& seat : game.seats()) {
        if (fnmatch(glob.c_str(), std::string(seat.agent()).c_str(), 0) != 0) continue;
        matched = true;
        if (const std::string& own = names.emplace(&seat, name).first->second; own != name) {
          return absl::InvalidArgumentError(
              absl::StrCat("the agent ", Quoted(seat.agent()), " is in both ", own, " and ", name));
        }
      }
      if (matched) continue;
      return absl::InvalidArgumentError(absl::StrCat("no agent is called ", Quoted(pattern),
                                                     "; the first is ",
                                                     Quoted(game.seats(0).agent())));
    }
  }
  std::vector<Group> groups;
  for (const Seat& seat : game.seats()) {
    if (!names.contains(&seat)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the agent ", Quoted(seat.agent()), " has no policy"));
    }
    auto group = std::ranges::find(groups, names[&seat], &Group::name);
    if (group == groups.end()) group = groups.insert(group, {.name = names[&seat]});
    group->seats.push_back(&seat);
    if (SameSpaces(*group->seats[0], seat)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(group->seats[0]->agent()), " and ", Quoted(seat.agent()),
                     " have different spaces, so they cannot share a policy"));
  }
  return groups;
}

v1::Role RoleOf(const Group& group, const v1::EnvSpec& env, const v1::Game& game) {
  v1::Role role;
  role.set_name(group.name);
  for (const Seat* seat : group.seats) role.add_agents(seat->agent());
  for (const std::string& key : env.critic_only()) role.add_critic_only("observation." + key);

  const v1::Task& own = group.seats[0]->task();
  v1::Task& task = *role.mutable_task() = own;
  task.clear_observation_space();
  int64_t width = 0;
  const auto add = [&](std::string_view name, int64_t size) {
    v1::Space::Dict::Part& part = *task.mutable_observation_space()->mutable_dict()->add_parts();
    part.set_name(name);
    width += size;
    return part.mutable_space();
  };
  *add("observation", ElementCount(own.observation_shape())) = own.observation_space();
  if (const int agents = role.agents_size(); agents > 1) {
    v1::Space& index = *add("agent", agents);
    index.mutable_discrete()->set_size(agents);
    index.set_dtype("int64");
  }
  if (game.has_state_space()) {
    *add("state", game.state_size()) = game.state_space();
    role.add_critic_only("state");
  }
  task.clear_observation_shape();
  task.add_observation_shape(width);
  return role;
}

}  // namespace

absl::StatusOr<Roles> RolesOf(const v1::JobSpec& spec, const v1::Game& game) {
  if (game.seats().empty()) return absl::InvalidArgumentError("the game has no agents");
  const absl::StatusOr<std::vector<Group>> groups =
      spec.agents().policies().empty() ? GroupBySpaces(game) : GroupByName(spec.agents(), game);
  if (!groups.ok()) return Annotate(groups.status(), "agents.policies");
  if (std::ssize(*groups) > kMaxPolicies) {
    return absl::InvalidArgumentError(
        absl::StrCat("the agents need ", groups->size(), " policies, over the limit of ",
                     kMaxPolicies, "; give more of them the same spaces, with padding"));
  }
  Roles roles;
  for (const Group& group : *groups) roles.Add(RoleOf(group, spec.env(), game));
  return roles;
}

v1::JobSpec SpecOfRole(v1::JobSpec spec, const v1::Role& role) {
  *spec.mutable_env()->mutable_critic_only() = role.critic_only();
  spec.mutable_model()->clear_init_from();
  return spec;
}

absl::StatusOr<Weights> WeightsOfRole(const Weights& all, const Roles& roles, int role) {
  const std::string prefix = absl::StrCat(roles[role].name(), "/");
  const Manifest& stored = all.parameters.manifest();
  std::vector<TensorInfo> tensors;
  std::string bytes;
  for (int entry = 0; entry < stored.entries(); ++entry) {
    if (!stored[entry].name.starts_with(prefix)) continue;
    tensors.emplace_back(stored[entry]).name.erase(0, prefix.size());
    bytes += all.parameters.Bytes(entry);
  }
  ELIGO_ASSIGN_OR_RETURN(const Manifest manifest,
                         Manifest::Create(stored.type(), std::move(tensors)));
  Weights own = {.normalizer = {.returns = all.normalizer.returns}};
  ELIGO_ASSIGN_OR_RETURN(own.parameters, TensorList::FromBuffer(manifest, Buffer::CopyOf(bytes)));

  const Moments& moments = all.normalizer.observations;
  if (moments.width() == 0) return own;
  int64_t first = 0;
  for (int i = 0; i < role; ++i) first += roles[i].task().observation_shape(0);
  const int64_t width = roles[role].task().observation_shape(0);
  if (first < 0 || width < 0 || first + width > moments.width()) {
    return absl::InvalidArgumentError("its normaliser does not fit its agents");
  }
  own.normalizer.observations =
      Moments::FromParts(moments.count(), moments.mean().subspan(first, width),
                         moments.variance().subspan(first, width));
  return own;
}

absl::StatusOr<Policy> PolicyOfRole(const Policy& whole, std::string_view name) {
  ELIGO_ASSIGN_OR_RETURN(const Roles roles, RolesOf(whole.spec, whole.task.game()));
  std::vector<std::string_view> names;
  for (const v1::Role& role : roles) names.push_back(role.name());
  const int role = name.empty() && roles.size() == 1
                       ? 0
                       : static_cast<int>(std::ranges::find(names, name) - names.begin());
  if (role == roles.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("name the role, which is one of ", absl::StrJoin(names, ", ")));
  }
  Policy policy = whole;
  policy.spec = SpecOfRole(whole.spec, roles[role]);
  policy.task = roles[role].task();
  *policy.roles.Add() = roles[role];
  ELIGO_ASSIGN_OR_RETURN(policy.weights, WeightsOfRole(whole.weights, roles, role));
  return policy;
}

}  // namespace eligo
