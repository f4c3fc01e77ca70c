#pragma once

#include "worker/envs/tasks/acrobot.h"
#include "worker/envs/tasks/cart_pole.h"
#include "worker/envs/tasks/maze.h"
#include "worker/envs/tasks/mountain_car.h"
#include "worker/envs/tasks/pendulum.h"
#include "worker/envs/tasks/recall.h"

namespace eligo {

template <typename... Rules>
struct TaskList {};

using BuiltinTasks =
    TaskList<CartPole, Acrobot, MountainCar, MountainCarContinuous, Pendulum, Maze, Recall>;

}  // namespace eligo
