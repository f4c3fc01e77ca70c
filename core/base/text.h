// Numbers and users' words in messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace eligo {

// As "36.4 KiB".
std::string FormatBytes(double bytes);

// As "1,048,576".
std::string FormatCount(int64_t count);

// As "476.20" or "0.00123": with two decimals, and at least three significant digits.
std::string FormatScore(double score);

// As "1 shard" or "4 shards".
std::string Plural(int64_t count, std::string_view noun);

// Text from outside, fit for a terminal, a log and a Protobuf string: cut to `limit` bytes, valid
// UTF-8, and with no control character but the line feed.
std::string Printable(std::string_view text, size_t limit = 8192);

}  // namespace eligo
