// Results go to standard output, and everything else to standard error.
#pragma once

#include <google/protobuf/message.h>

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "eligo/v1/status.pb.h"

namespace eligo::cli {

using Json = nlohmann::ordered_json;

// From now on, what other code prints goes to standard error. A plugin's would spoil the JSON.
void KeepOutputForResults();

void Print(std::string_view text);
void PrintJson(const Json& value);
// Whether printing a result has failed.
bool NobodyReads();
// Returns a command's exit status, or says that its output was lost and returns one that is not 0.
int CheckOutput(int exit_status);
// From now on, a lack of memory or threads that nothing catches ends the process with a message.
void ExplainLastShortage();
// Pads the columns.
void PrintTable(const std::vector<std::vector<std::string>>& rows);

// One line on standard error, without and with the time.
void Say(std::string_view text);
void Log(std::string_view text);

// Says what is wrong, and returns `exit_status`.
int Refuse(const absl::Status& status, int exit_status = 2);

// Protobuf's JSON, which any gRPC client takes, with the schema's field names and numbers as
// numbers.
Json ToJson(const google::protobuf::Message& message, bool with_zeros = true);
// The same, with the state as a short word and a missing return as null.
Json JobToJson(const v1::Job& job);
// The event's own fields beside "sequence" and "event", which names its kind.
Json EventToJson(const v1::JobEvent& event);

// The whole status, for people or for scripts.
void PrintJob(const v1::Job& job, bool json);

// As "81,920 of 500,000 steps, mean return 476.2, 744,727 steps/s".
std::string DescribeProgress(const v1::Job& job);
// As "mean return 476.20 ± 3.10 over 20 episodes, from 470.00 to 500.00".
std::string DescribeScore(const v1::Evaluation& score);
// For a table: each column's name and its mean.
std::vector<std::vector<std::string>> MetricRows(
    const google::protobuf::Map<std::string, double>& metrics);
// A recovery, a notice or an evaluation in words; empty for other events.
std::string DescribeNews(const v1::JobEvent& event);

// For a job that is over.
int ExitStatusOf(const v1::Job& job);

}  // namespace eligo::cli
