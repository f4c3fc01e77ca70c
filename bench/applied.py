"""Applied problems, written as their owners would: in physical units, with nothing scaled.

Each has a `rule`, which is the rule of thumb that a learned policy has to beat.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Env, spaces
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float32]
Parts: TypeAlias = dict[str, Any]
Step: TypeAlias = tuple[Parts, float, bool, bool, dict[str, Any]]


def reals(*values: float) -> Vector:
    return np.array(values, np.float32)


def box(low: float, high: float, size: int = 1) -> spaces.Box:
    return spaces.Box(low, high, (size,))


def clock(hour: float) -> Vector:
    return reals(math.sin(math.tau * hour / 24), math.cos(math.tau * hour / 24))


class Heating(Env[Parts, Vector]):  # type: ignore[misc]  # mypy does not see the base class.
    """Heat an office for three days, a quarter of an hour at a time, through its floor.

    The floor warms slowly, power is cheap at night, and only a used room needs to be warm.
    """

    observation_space = spaces.Dict(
        {
            "room_kelvin": box(250, 330),
            "floor_kelvin": box(250, 350),
            "outside_kelvin": box(240, 320),
            "euros_per_kwh": box(0, 1),
            "clock": box(-1, 1, 2),
            "occupied": spaces.Discrete(2),
        }
    )
    action_space = box(0, 12_000)  # Watts.
    COMFORT = 294.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Parts, Any]:
        super().reset(seed=seed)
        self.hour = 0.0
        self.weather = self.np_random.uniform(268, 283)
        self.room = self.np_random.uniform(289, 295)
        self.floor = self.room + 2
        return self._see(), {}

    def step(self, action: Vector) -> Step:
        kilowatts = float(action[0]) / 1000
        euros = self._price() * kilowatts / 4
        from_floor = 0.9 * (self.floor - self.room)
        lost = 0.22 * (self.room - self._outside())
        self.floor += (kilowatts - from_floor) / 4 / 3.0
        self.room += (from_floor - lost + 0.6 * self._occupied()) / 4 / 1.2
        self.weather += self.np_random.normal(0, 0.15)
        self.hour += 0.25
        discomfort = self._occupied() * max(0.0, abs(self.room - self.COMFORT) - 0.5) ** 2
        return self._see(), -0.1 * euros - 0.02 * discomfort, False, self.hour == 72, {}

    @staticmethod
    def rule(observation: Parts) -> Vector:
        """A proportional thermostat."""
        cold = Heating.COMFORT + 0.5 - observation["room_kelvin"][0]
        return reals(min(max(4000 * cold, 0), 12_000))

    def _outside(self) -> float:
        return float(self.weather - 4 * math.cos(math.tau * (self.hour - 3) / 24))

    def _occupied(self) -> int:
        return int(8 <= self.hour % 24 < 18)

    def _price(self) -> float:
        return 0.35 if 7 <= self.hour % 24 < 21 else 0.15

    def _see(self) -> Parts:
        return {
            "room_kelvin": reals(self.room),
            "floor_kelvin": reals(self.floor),
            "outside_kelvin": reals(self._outside()),
            "euros_per_kwh": reals(self._price()),
            "clock": clock(self.hour),
            "occupied": self._occupied(),
        }


class Queues(Env[Parts, np.int64]):  # type: ignore[misc]
    """One machine serves four queues for 400 minutes, and takes two minutes to change between them.

    A waiting order costs by its queue, and the arrival rates are other ones each shift.
    """

    CENTS = (1.0, 1.0, 2.0, 4.0)
    ROOM = 60
    observation_space = spaces.Dict(
        {
            "waiting": box(0, ROOM, 4),
            "orders_per_hour": box(0, 60, 4),
            "set_up_for": spaces.Discrete(4),
            "minutes_until_ready": box(0, 2),
        }
    )
    action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Parts, Any]:
        super().reset(seed=seed)
        self.minute = self.queue = self.changing = 0
        self.rates = 1.3 * self.np_random.dirichlet([6, 6, 4, 3])
        self.arrivals = self.np_random.poisson(self.rates, (400, 4)).tolist()
        self.waiting = self.np_random.integers(0, 5, 4).tolist()
        return self._see(), {}

    def step(self, action: np.int64) -> Step:
        if action != self.queue:
            self.queue, self.changing = int(action), 2
        if self.changing:
            self.changing -= 1
        else:
            self.waiting[self.queue] = max(0, self.waiting[self.queue] - 3)
        arrived = zip(self.waiting, self.arrivals[self.minute], strict=True)
        self.waiting = [min(old + new, self.ROOM) for old, new in arrived]
        self.minute += 1
        cents = sum(n * cost for n, cost in zip(self.waiting, self.CENTS, strict=True))
        return self._see(), -cents / 10_000, False, self.minute == 400, {}

    @staticmethod
    def rule(observation: Parts) -> int:
        """Empty a queue, and then go on to the next one round."""
        queue = int(observation["set_up_for"])
        busy = observation["minutes_until_ready"][0] > 0 or observation["waiting"][queue] > 0
        return queue if busy else (queue + 1) % 4

    def _see(self) -> Parts:
        return {
            "waiting": reals(*self.waiting),
            "orders_per_hour": (60 * self.rates).astype(np.float32),
            "set_up_for": self.queue,
            "minutes_until_ready": reals(self.changing),
        }


class Battery(Env[Parts, Vector]):  # type: ignore[misc]
    """Charge and discharge a house's battery for a week, an hour at a time, beside solar panels.

    The reward is what it saves on a tariff that follows the market.
    """

    CAPACITY = 13_500.0
    observation_space = spaces.Dict(
        {
            "stored_wh": box(0, CAPACITY),
            "surplus_watts": box(-10_000, 10_000),
            "euros_per_wh": box(0, 0.002),
            "cloud": box(0, 1),
            "clock": box(-1, 1, 2),
        }
    )
    action_space = box(-5000, 5000)  # Watts, into the battery.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Parts, Any]:
        super().reset(seed=seed)
        self.hour = 0
        self.stored = 0.2 * self.CAPACITY
        self.cloud = self.np_random.uniform()
        self.market = 0.0
        return self._next_hour(), {}

    def step(self, action: Vector) -> Step:
        watts = min(
            max(float(action[0]), -0.95 * self.stored), (self.CAPACITY - self.stored) / 0.95
        )
        change = 0.95 * watts if watts > 0 else watts / 0.95
        self.stored = min(max(self.stored + change, 0.0), self.CAPACITY)
        saved = self._bill(-self.surplus) - self._bill(watts - self.surplus) - 1e-5 * abs(watts)
        self.hour += 1
        return self._next_hour(), saved, False, self.hour == 168, {}

    @staticmethod
    def rule(observation: Parts) -> Vector:
        """Store what is over, and cover what is short."""
        return reals(min(max(observation["surplus_watts"][0], -5000), 5000))

    def _bill(self, bought: float) -> float:
        return bought * self.price * (1 if bought > 0 else 0.6)

    def _next_hour(self) -> Parts:
        hour = self.hour % 24
        cloud, market, load = self.np_random.normal(size=3).tolist()
        self.cloud = min(max(self.cloud + 0.08 * cloud, 0.0), 1.0)
        self.market = 0.9 * self.market + 0.08 * market
        evening = math.exp(-(((hour - 19) / 2.5) ** 2))
        morning = math.exp(-(((hour - 7.5) / 1.5) ** 2))
        sun = 4000 * max(0.0, math.sin(math.pi * (hour - 6) / 12)) * (1 - 0.9 * self.cloud)
        self.surplus = sun - (500 + 900 * morning + 2000 * evening) * math.exp(0.2 * load)
        self.price = (0.16 + 0.14 * morning + 0.34 * evening) * math.exp(self.market) / 1000
        return {
            "stored_wh": reals(self.stored),
            "surplus_watts": reals(self.surplus),
            "euros_per_wh": reals(self.price),
            "cloud": reals(self.cloud),
            "clock": clock(hour),
        }


class Dosing(Env[Parts, Vector]):  # type: ignore[misc]
    """Dose chlorine into a water tank for a day, five minutes at a time.

    It mixes in slowly, the probe is noisy, and how much the water uses up is not measured.
    """

    TARGET = 0.8
    observation_space = spaces.Dict(
        {
            "chlorine_mg_per_l": box(-np.inf, np.inf, 3),  # The last three readings, newest first.
            "flow_m3_per_hour": box(0, 1000),
            "water_celsius": box(0, 40),
            "recent_grams_per_hour": box(0, 2000),
        }
    )
    action_space = box(0, 2000)  # Grams an hour.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Parts, Any]:
        super().reset(seed=seed)
        self.hour = self.np_random.uniform(0, 24)
        self.left = 288
        self.celsius = self.np_random.uniform(6, 22)
        self.demand = self.np_random.uniform(0.2, 0.9)
        self.chlorine = self.np_random.uniform(0.3, 1.2)
        self.mixing = 300.0
        self.readings = [self.chlorine] * 3
        return self._see(), {}

    def step(self, action: Vector) -> Step:
        drift, error = self.np_random.normal(size=2).tolist()
        self.mixing += 0.25 * (float(action[0]) - self.mixing)
        self.demand = min(max(self.demand + 0.02 * drift, 0.1), 1.2)
        decay = 0.15 * 1.08 ** (self.celsius - 15) * self.chlorine
        gained = (self.mixing - self._flow() * (self.chlorine + self.demand)) / 400 - decay
        self.chlorine = max(0.0, self.chlorine + gained / 12)
        self.readings = [self.chlorine + 0.02 * error, *self.readings[:2]]
        self.hour += 1 / 12
        self.left -= 1
        cost = 0.01 * abs(self.chlorine - self.TARGET) + 2e-7 * float(action[0])
        return self._see(), -cost, False, self.left == 0, {}

    @staticmethod
    def rule(observation: Parts) -> Vector:
        """In proportion to the flow, and trimmed by the reading."""
        short = Dosing.TARGET - observation["chlorine_mg_per_l"][0]
        return reals(min(max(observation["flow_m3_per_hour"][0] * (1.5 + short), 0), 2000))

    def _flow(self) -> float:
        return 300 + 150 * math.sin(math.tau * (self.hour - 8) / 24)

    def _see(self) -> Parts:
        return {
            "chlorine_mg_per_l": reals(*self.readings),
            "flow_m3_per_hour": reals(self._flow()),
            "water_celsius": reals(self.celsius),
            "recent_grams_per_hour": reals(self.mixing),
        }


class Pricing(Env[Parts, np.int64]):  # type: ignore[misc]
    """Set a flight's fare on each of the 90 days before it leaves. Late buyers will pay more."""

    FARES = (60, 80, 100, 130, 160, 200, 250, 320)
    SEATS = 150
    observation_space = spaces.Dict(
        {
            "seats_left": box(0, SEATS),
            "days_left": box(0, 90),
            "rival_euros": box(0, 1000),
            "searches_per_day": box(0, 100),
            "weekday": spaces.Discrete(7),
        }
    )
    action_space = spaces.Discrete(len(FARES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Parts, Any]:
        super().reset(seed=seed)
        self.seats, self.days = self.SEATS, 90
        self.searches = self.np_random.uniform(6, 12)
        self.rival = 130.0
        return self._see(), {}

    def step(self, action: np.int64) -> Step:
        fare = self.FARES[action]
        worth = 0.7 * (80 + 170 * (1 - self.days / 90) ** 3) + 0.3 * self.rival
        buyers = self.searches * (0.6 if self.days % 7 >= 5 else 1.1)
        buyers /= 1 + math.exp(5 * (fare / worth - 1))
        sold = min(self.seats, int(self.np_random.poisson(buyers)))
        self.seats -= sold
        self.days -= 1
        self.rival += 0.1 * (130 - self.rival) + self.np_random.normal(0, 10)
        return self._see(), float(fare * sold), self.days == 0 or self.seats == 0, False, {}

    @staticmethod
    def rule(observation: Parts) -> int:
        """The next fare for each fifth of the seats that is sold."""
        return 3 + int(5 * (1 - observation["seats_left"][0] / Pricing.SEATS) * 0.999)

    def _see(self) -> Parts:
        return {
            "seats_left": reals(self.seats),
            "days_left": reals(self.days),
            "rival_euros": reals(self.rival),
            "searches_per_day": reals(self.searches),
            "weekday": self.days % 7,
        }
