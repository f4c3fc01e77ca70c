// What PPO reports (docs/ppo.md).
#pragma once

namespace eligo::ppo {

inline constexpr char kDivergenceFigure[] = "ppo/kl";
inline constexpr char kClippedRatiosFigure[] = "ppo/clipped_ratios";
inline constexpr char kExplainedVarianceFigure[] = "ppo/explained_variance";
inline constexpr char kDeviationFigure[] = "ppo/action_deviation";
inline constexpr char kClippedActionsFigure[] = "ppo/clipped_actions";

}  // namespace eligo::ppo
