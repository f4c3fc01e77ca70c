#include "core/report/tensorboard.h"

#include <google/protobuf/unknown_field_set.h>

#include <bit>
#include <cmath>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "core/report/curve.h"

namespace eligo {
namespace {

// Messages by their fields' numbers, which spares the program TensorFlow's schema.
using WireMessage = google::protobuf::UnknownFieldSet;
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum SessionLogField { kSessionStatus = 1 };
enum SummaryField { kValue = 1 };
enum ValueField { kTag = 1, kSimpleValue = 2 };

std::string Serialized(const WireMessage& message) {
  std::string bytes;
  message.SerializeToString(&bytes);
  return bytes;
}

template <typename Integer>
std::string LittleEndian(Integer value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string WithChecksum(std::string_view bytes) {
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return absl::StrCat(bytes, LittleEndian<uint32_t>(std::rotr(crc, 15) + 0xA282EAD8));
}

// A TFRecord: the event's size and then the event, each with its masked checksum.
std::string EventRecord(WireMessage& event, double time) {
  event.AddFixed64(kWallTime, std::bit_cast<uint64_t>(time));
  const std::string bytes = Serialized(event);
  return WithChecksum(LittleEndian<uint64_t>(bytes.size())) + WithChecksum(bytes);
}

std::string Events(std::string_view csv, std::string_view prefix, double start) {
  const LearningCurve curve = ParseCurve(csv, "").value_or(LearningCurve());
  std::string records;
  for (const CurvePoint& point : curve.points) {
    WireMessage summary;
    for (size_t column = 1; column < point.size(); ++column) {
      if (std::isnan(point[column])) continue;
      WireMessage value;
      value.AddLengthDelimited(kTag, absl::StrCat(prefix, curve.columns[column]));
      value.AddFixed32(kSimpleValue, std::bit_cast<uint32_t>(static_cast<float>(point[column])));
      summary.AddLengthDelimited(kValue, Serialized(value));
    }
    WireMessage event;
    event.AddVarint(kStep, static_cast<uint64_t>(std::min(point.steps(), 0x1p62)));
    event.AddLengthDelimited(kSummary, Serialized(summary));
    records += EventRecord(event, std::isnan(point.seconds()) ? start : start + point.seconds());
  }
  return records;
}

}  // namespace

std::string EventFileHeader(double time) {
  WireMessage event;
  event.AddLengthDelimited(kFileVersion, std::string("brain.Event:2"));
  // The status START at step 0, at which a reader drops all that it has of earlier files.
  WireMessage session;
  session.AddVarint(kSessionStatus, 1);
  WireMessage start;
  start.AddLengthDelimited(kSessionLog, Serialized(session));
  return EventRecord(event, time) + EventRecord(start, time);
}

std::string ProgressEvents(std::string_view csv, double start) { return Events(csv, "", start); }

std::string EvaluationEvents(std::string_view csv, double time) {
  return Events(csv, "evaluation/", time);
}

}  // namespace eligo
