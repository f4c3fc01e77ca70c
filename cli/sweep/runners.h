// The two ways to do a sweep's runs. Each returns once all are over, or the board says to stop.
#pragma once

#include "cli/sweep/board.h"
#include "cli/sweep/grid.h"
#include "cli/sweep/trials.h"
#include "eligo/client.h"

namespace eligo::cli {

// On the worker's slots, as many at once as its memory holds. Those under way are saved at a stop.
void SweepHere(const Grid& grid, const WorkerOptions& worker, SweepTrials& trials, Board& board);

// The jobs outlast a stop, and the next call takes them up. Each has this tag, beside those of the
// options. It fails before it submits any run if the workers' environment is not the sweep's.
std::string SweepTag(const Board& board);
absl::Status SweepOnService(const Grid& grid, const Client& client, SubmitOptions options,
                            SweepTrials& trials, Board& board);

}  // namespace eligo::cli
