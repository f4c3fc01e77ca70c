// The two ways to do a sweep's runs. Each returns once all are over, or the board says to stop.
#pragma once

#include "cli/sweep/board.h"
#include "cli/sweep/grid.h"
#include "eligo/client.h"

namespace eligo::cli {

// Fails if runs that are in the folder already met another environment, though of the same code.
absl::Status CheckSameEpisodes(const Grid& grid, const v1::Platform& platform, const Board& board);

// On the worker's slots, as many at once as its memory holds. Those under way are saved at a stop.
void SweepHere(const Grid& grid, const WorkerOptions& worker, Board& board);

// The jobs outlast a stop, and the next call takes them up. Each has this tag, beside those of the
// options.
std::string SweepTag(const Board& board);
absl::Status SweepOnService(const Grid& grid, const Client& client, SubmitOptions options,
                            Board& board);

}  // namespace eligo::cli
