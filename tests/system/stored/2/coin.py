import gymnasium


class Coin(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.shown = 7, int(self.np_random.integers(2))
        return self.shown, {}

    def step(self, action):
        reward, self.shown = float(action == self.shown), int(self.np_random.integers(2))
        self.left -= 1
        return self.shown, reward, self.left == 0, False, {}
