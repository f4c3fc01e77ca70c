# Workers run Gymnasium's own tasks, as in docker-compose.yml. --allow-env in their args adds to these.
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: ELIGO_ALLOW_ENV
    value: >-
      gymnasium:Acrobot-v? gymnasium:CartPole-v? gymnasium:MountainCar-v?
      gymnasium:MountainCarContinuous-v? gymnasium:Pendulum-v? gymnasium:Blackjack-v?
      gymnasium:CliffWalking-v? gymnasium:CliffWalkingSlippery-v? gymnasium:FrozenLake-v?
      gymnasium:FrozenLake8x8-v? gymnasium:Taxi-v? gymnasium:BipedalWalker-v?
      gymnasium:BipedalWalkerHardcore-v? gymnasium:CarRacing-v? gymnasium:LunarLander-v?
      gymnasium:LunarLanderContinuous-v? gymnasium:Ant-v? gymnasium:HalfCheetah-v?
      gymnasium:Hopper-v? gymnasium:Humanoid-v? gymnasium:HumanoidStandup-v?
      gymnasium:InvertedDoublePendulum-v? gymnasium:InvertedPendulum-v? gymnasium:Pusher-v?
      gymnasium:Reacher-v? gymnasium:Swimmer-v? gymnasium:Walker2d-v?
