#include "core/learning/evaluation_plan.h"

#include <cmath>

#include "core/learning/tally.h"

namespace eligo {
namespace {

// How much longer than so far episodes are planned to get, where they end at no fixed length.
constexpr double kRoomToGrow = 4;

int64_t WholeSteps(double steps) { return static_cast<int64_t>(std::clamp(steps, 0.0, 0x1p62)); }

int64_t EpisodeCap(const v1::JobSpec& spec, const v1::Tally& tally) {
  if (spec.evaluation().has_max_episode_steps()) return spec.evaluation().max_episode_steps();
  if (tally.episodes() > 0) return DefaultEpisodeCap(tally.longest_episode());
  // They may never end, so there is no whole one to overdraw the budget for.
  return std::clamp<int64_t>(EvaluationBudget(spec), 1, DefaultEpisodeCap(0));
}

// What is known of the lengths of an evaluation's episodes.
struct Lengths {
  double planned;
  double bound;  // They may turn out this long.
  bool limited;  // They are planned at a limit that they cannot pass.
};

Lengths ForeseeLengths(const v1::JobSpec& spec, const v1::Task& task, const v1::Tally& tally) {
  const bool own = task.max_episode_steps() > 0;
  const double limit = own ? task.max_episode_steps() : EpisodeCap(spec, tally);
  const double longest = tally.longest_episode();
  // A limit that is far beyond any episode says nothing of their lengths.
  const bool in_reach = (own || spec.evaluation().has_max_episode_steps()) &&
                        limit <= DefaultEpisodeCap(tally.longest_episode());
  if (in_reach || tally.episodes() == 0) return {limit, limit, true};
  const v1::Evaluation& last = tally.last_evaluation();
  const double seen =
      std::max({1.0, longest, last.cut_episodes() > 0 ? 0 : last.mean_episode_length()});
  const auto is_longest = [&](const v1::Episode& episode) { return episode.length() == longest; };
  if (std::ranges::all_of(tally.window(), is_longest)) return {seen, seen, false};
  return {std::min(limit, kRoomToGrow * seen), limit, false};
}

double RoundUp(double count, double unit) { return std::ceil(count / unit) * unit; }

// How many episodes are played side by side, however many are wanted. Any other kind of environment
// plays the same episodes in any number of copies, and gets a number that divides them.
int FixedCopies(const v1::JobSpec& spec) {
  const v1::EnvSpec& env = spec.env();
  if (env.has_builtin()) return kEvaluationCopies;
  if (spec.evaluation().has_envs()) return spec.evaluation().envs();
  if (!env.has_vector() && !env.has_envpool()) return 1;
  return std::min(kEvaluationCopies, spec.rollout().envs_per_shard());
}

// The most steps that so many episodes of that length take, with those of the copies that play on.
double CostOfEpisodes(const v1::JobSpec& spec, int episodes, double length) {
  double played = RoundUp(episodes, std::min(episodes, FixedCopies(spec)));
  if (spec.env().has_vector()) {  // Its size may be fixed.
    const v1::EvaluationSpec& evaluation = spec.evaluation();
    const int size = evaluation.has_envs() ? evaluation.envs() : spec.rollout().envs_per_shard();
    played = std::max(played, RoundUp(episodes, size));
  }
  const bool idles = spec.env().has_vector() || spec.env().has_envpool();
  return played * (length + (idles ? 1 : 0));
}

// As many as there are then evaluations, or more if `every_steps` asks for fewer of those.
int AffordableEpisodes(const v1::JobSpec& spec, double length) {
  const double in_all = EvaluationBudget(spec) / length;
  const double wanted = std::ceil(1.0 * spec.stop().steps() / spec.evaluation().every_steps());
  const double each = std::max(std::sqrt(in_all), in_all / wanted);
  const int copies = FixedCopies(spec);
  const double whole = each < copies ? each : std::floor(each / copies) * copies;
  return static_cast<int>(std::clamp<double>(whole, 1, spec.evaluation().episodes()));
}

}  // namespace

int64_t EvaluationBudget(const v1::JobSpec& spec) {
  if (!spec.evaluation().has_max_share()) return kUnlimitedSteps;
  return WholeSteps(spec.evaluation().max_share() * spec.stop().steps());
}

EvaluationPlan PlanEvaluation(const v1::JobSpec& spec, const v1::Task& task,
                              const v1::Tally& tally) {
  EvaluationPlan plan = {spec.evaluation().episodes(), EpisodeCap(spec, tally)};
  if (!spec.evaluation().has_max_share()) return plan;

  const Lengths lengths = ForeseeLengths(spec, task, tally);
  const v1::Evaluation& last = tally.last_evaluation();
  // The first one settles the episodes, so that all scores compare, unless it was caught in a loop.
  const bool settled = last.episodes() > 0 && (lengths.limited || last.cut_episodes() == 0);
  plan.episodes = static_cast<int>(settled ? std::min<int64_t>(last.episodes(), plan.episodes)
                                           : AffordableEpisodes(spec, lengths.planned));
  const double cost = CostOfEpisodes(spec, plan.episodes, lengths.planned);
  const double budget = EvaluationBudget(spec);
  const double spent = tally.evaluation_steps();
  if (ShouldStop(spec, tally)) {
    // A job that was extended by only a little has no more left than this.
    const double length = settled ? last.mean_episode_length() : 0;
    const double as_before = lengths.limited ? cost : plan.episodes * length;
    plan.max_steps = WholeSteps(std::max(budget - spent, as_before));
  } else {
    const double for_the_last = std::max(cost, std::min(lengths.bound, budget / 2));
    const double available = std::min(budget - spent - for_the_last, (budget - spent) / 2);
    const double at_an_even_pace = budget * tally.steps() / spec.stop().steps() - spent;
    plan.max_steps = WholeSteps(lengths.limited ? available : std::min(available, at_an_even_pace));
    plan.affordable = cost <= std::min(available, at_an_even_pace);
  }
  // A greedy policy may never end its episode. With other options, long ones need not mean that.
  if (!lengths.limited && spec.evaluation().options().empty() && InLastStage(spec, tally)) {
    const int64_t fitting = plan.max_steps / std::min(plan.episodes, FixedCopies(spec));
    plan.max_episode_steps =
        std::min(plan.max_episode_steps, std::max(fitting, tally.longest_episode() + 1));
  }
  return plan;
}

bool EvaluationDue(const v1::JobSpec& spec, const v1::Task& task, const v1::Tally& tally) {
  const int64_t last = tally.last_evaluation().steps();
  if (!spec.has_evaluation() || tally.steps() == last) return false;
  const int64_t every = spec.evaluation().every_steps();
  return ShouldStop(spec, tally) ||
         (tally.steps() / every > last / every && PlanEvaluation(spec, task, tally).affordable);
}

void ExtendEvaluations(const v1::JobSpec& before, const v1::JobSpec& spec, const v1::Task& task,
                       v1::Tally& tally) {
  if (!tally.has_last_evaluation() || EvaluationBudget(spec) <= EvaluationBudget(before)) return;
  const v1::Evaluation& last = tally.last_evaluation();
  v1::Tally afresh = tally;
  afresh.mutable_last_evaluation()->clear_episodes();
  const EvaluationPlan plan = PlanEvaluation(spec, task, afresh);
  const bool more = plan.episodes >= 2 * last.episodes() ||
                    (plan.episodes > last.episodes() && !spec.evaluation().has_max_share());
  if (!more) return;
  tally = std::move(afresh);
  tally.mutable_best()->clear_evaluation_return();
  tally.clear_evaluations_since_best();
}

}  // namespace eligo
