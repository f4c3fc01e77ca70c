// What a shard of a game saves beside its environments: a GameState.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace eligo::fuzz {

// A shard that takes it up must be able to play on, and to take up what it then saves.
bool ReadGame(std::string_view input);
std::vector<std::string> GameSeeds();

}  // namespace eligo::fuzz
