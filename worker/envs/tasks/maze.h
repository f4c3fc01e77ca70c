#pragma once

#include "worker/envs/tasks/rules.h"

namespace eligo {

// Walk from a random cell to a goal in a random corner, seeing the maze from above in three
// channels: walls, walker, goal. The moves are up, right, down and left; those into a wall are
// masked. With d steps to go at the start, a step nearer pays 1/d and a step away costs 2/d, so a
// shortest path returns exactly 1 and every other less.
class Maze {
 public:
  static constexpr int kSide = 11;
  static constexpr std::string_view kName = "Maze-v0";
  static constexpr std::array kShape = {kSide, kSide, 3};
  static constexpr int kMaxSteps = 100;
  static constexpr int kActions = 4;

  struct State {
    int32_t cell;  // row * kSide + column
    int32_t corner;
    int32_t first_distance;
  };

  constexpr Maze() {
    constexpr std::string_view kPlan =
        "###########"
        "#...#.....#"
        "#.#.#.###.#"
        "#.#.....#.#"
        "#.###.#...#"
        "#.....#.###"
        "###.#.....#"
        "#...#.###.#"
        "#.###...#.#"
        "#.....#...#"
        "###########";
    for (int cell = 0; cell < kCells; ++cell) is_wall_[cell] = kPlan[cell] == '#';
    for (int corner = 0; corner < kCorners; ++corner) MeasureFrom(corner);
  }

  constexpr State Reset(RandomStream& random) const {
    const auto corner = static_cast<int32_t>(random.Uniform(0, kCorners));
    while (true) {
      const auto cell = static_cast<int32_t>(random.Uniform(0, kCells));
      if (const int distance = distance_[corner][cell]) return {cell, corner, distance};
    }
  }

  constexpr bool IsLegal(const State& state, int action) const {
    return !is_wall_[Neighbour(state.cell, action)];
  }

  constexpr Outcome Step(State& state, int action) const {
    const int before = distance_[state.corner][state.cell];
    state.cell = Neighbour(state.cell, action);
    const int after = distance_[state.corner][state.cell];
    return {(after < before ? 1.0 : -2.0) / state.first_distance, after == 0};
  }

  constexpr void Observe(const State& state, float* out) const {
    for (int cell = 0; cell < kCells; ++cell) {
      float* pixel = out + ptrdiff_t{3} * cell;
      pixel[0] = is_wall_[cell];
      pixel[1] = pixel[2] = 0;
    }
    out[3 * state.cell + 1] = 1;
    out[3 * CornerCell(state.corner) + 2] = 1;
  }

  constexpr bool IsValid(const State& state) const {
    return state.cell >= 0 && state.cell < kCells && state.corner >= 0 && state.corner < kCorners &&
           distance_[state.corner][state.cell] > 0 && state.first_distance > 0 &&
           state.first_distance < kCells;
  }

 private:
  static constexpr int kCells = kSide * kSide;
  static constexpr int kCorners = 4;

  static constexpr int CornerCell(int corner) {
    return (corner / 2 == 0 ? 1 : kSide - 2) * kSide + (corner % 2 == 0 ? 1 : kSide - 2);
  }

  static constexpr int Neighbour(int cell, int action) {
    return cell + std::array{-kSide, 1, kSide, -1}[action];
  }

  // Breadth-first search.
  constexpr void MeasureFrom(int corner) {
    const int goal = CornerCell(corner);
    std::array<int, kCells> queue = {goal};
    for (int next = 0, end = 1; next < end; ++next) {
      for (int action = 0; action < kActions; ++action) {
        const int cell = Neighbour(queue[next], action);
        if (is_wall_[cell] || cell == goal || distance_[corner][cell] > 0) continue;
        distance_[corner][cell] = distance_[corner][queue[next]] + 1;
        queue[end++] = cell;
      }
    }
  }

  std::array<bool, kCells> is_wall_ = {};
  std::array<std::array<uint8_t, kCells>, kCorners> distance_ = {};  // 0 in walls.
};

}  // namespace eligo
