#include "server/store/database.h"

#include <SQLiteCpp/SQLiteCpp.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/upgrades.h"
#include "core/job/wording.h"
#include "core/protocol/job_status.h"

namespace eligo {
namespace {

// Entry n takes a database from version n to n + 1. Entries are only ever added.
constexpr const char* kMigrations[] = {R"sql(
  CREATE TABLE jobs (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    request_id TEXT UNIQUE,
    init_from  TEXT,
    wish       INTEGER NOT NULL DEFAULT 0,
    finished   INTEGER NOT NULL DEFAULT 0,
    status     BLOB NOT NULL);
  CREATE INDEX unfinished_jobs ON jobs (number) WHERE NOT finished;
  CREATE INDEX jobs_by_init ON jobs (init_from) WHERE init_from IS NOT NULL;

  -- Apart from the status, which is rewritten several times a second.
  CREATE TABLE specs (
    job  INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    spec BLOB NOT NULL);

  -- AUTOINCREMENT, so that the number of a deleted event is never used again.
  CREATE TABLE events (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    job      INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    steps    INTEGER,  -- of a point of the learning curve, or an evaluation
    event    BLOB NOT NULL);
  CREATE INDEX events_by_job ON events (job);
  CREATE INDEX points_by_steps ON events (job, steps) WHERE steps IS NOT NULL;
)sql"};

constexpr int kVersion = std::size(kMigrations);
constexpr int kMaxShards = 4096;
constexpr int kBusyMilliseconds = 5000;

absl::Status Damaged(std::string_view job_id, std::string_view what) {
  return absl::DataLossError(
      absl::StrCat("the stored ", what, " of job ", job_id, " is damaged in the database"));
}

// 0 if there is no such file.
uint64_t InodeOf(const std::filesystem::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

// A statement whose parameters are integers, text, or messages as blobs.
class Query : public SQLite::Statement {
 public:
  template <typename... Values>
  Query(const SQLite::Database& database, const char* sql, const Values&... values)
      : SQLite::Statement(database, sql) {
    [[maybe_unused]] int index = 0;
    (Bind(++index, values), ...);
  }

  template <typename Message>
  absl::StatusOr<Message> Parse(int column, std::string_view job_id, std::string_view what) {
    if (Message message; message.ParseFromString(getColumn(column).getString())) return message;
    return Damaged(job_id, what);
  }

  absl::StatusOr<v1::JobSpec> Spec(int column, std::string_view job_id) {
    absl::StatusOr<v1::JobSpec> spec = Parse<v1::JobSpec>(column, job_id, "spec");
    const int shards = spec.ok() ? spec->rollout().shards() : 0;
    return shards >= 1 && shards <= kMaxShards ? spec : Damaged(job_id, "spec");
  }

  // From the columns `id` and `status`, which come first.
  v1::Job Job() {
    const std::string job_id = Printable(getColumn(0).getString());
    v1::Job job = Parse<v1::Job>(1, job_id, "status").value_or(v1::Job());
    if (job.job_id() != job_id || job.state() == v1::JOB_STATE_UNSPECIFIED ||
        !v1::JobState_IsValid(job.state())) {
      job.Clear();
      job.set_job_id(job_id);
      job.set_state(v1::JOB_STATE_FAILED);
      job.set_error(Damaged(job_id, "status").message());
    } else if (job.algorithm().empty()) {
      job.set_algorithm("actor_critic");  // What a status without one was trained with.
    }
    if (job.owner().empty()) job.set_owner(kAdministrator);
    return job;
  }

 private:
  void Bind(int index, int64_t value) { bind(index, value); }
  void Bind(int index, const std::string& value) { bind(index, value); }
  void Bind(int index, const google::protobuf::Message& value) {
    const std::string bytes = value.SerializeAsString();
    bind(index, bytes.data(), static_cast<int>(bytes.size()));
  }
};

absl::Status NoSuchJob(const std::string& job_id) {
  return absl::NotFoundError(absl::StrCat("there is no job ", Quoted(job_id)));
}

struct Row {
  int64_t number;
  DesiredState desired;
  v1::Job job;
};

absl::StatusOr<Row> FindJob(const SQLite::Database& database, const std::string& job_id) {
  Query query(database, "SELECT id, status, number, wish FROM jobs WHERE id = ?", job_id);
  if (!query.executeStep()) return NoSuchJob(job_id);
  return Row{query.getColumn(2).getInt64(), static_cast<DesiredState>(query.getColumn(3).getInt()),
             query.Job()};
}

void AddEvent(const SQLite::Database& database, int64_t job, const v1::JobEvent& event) {
  if (event.has_progress() || event.has_recovery()) {
    const int64_t first =
        event.has_progress() ? event.progress().steps() : event.recovery().steps() + 1;
    Query(database, "DELETE FROM events WHERE job = ? AND steps >= ?", job, first).exec();
  }
  if (event.has_evaluation()) {
    // A write that was reported as failed may have reached the disk.
    Query same(database, "SELECT sequence, event FROM events WHERE job = ? AND steps = ?", job,
               event.evaluation().steps());
    for (v1::JobEvent stored; same.executeStep();) {
      if (!stored.ParseFromString(same.getColumn(1).getString()) || !stored.has_evaluation())
        continue;
      Query(database, "DELETE FROM events WHERE sequence = ?", same.getColumn(0).getInt64()).exec();
    }
  }
  Query(database, "INSERT INTO events (job, steps, event) VALUES (?, NULLIF(?, 0), ?)", job,
        std::max(event.progress().steps(), event.evaluation().steps()), event)
      .exec();
}

template <typename Work>
auto Guarded(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const SQLite::Exception& error) {
    return absl::UnavailableError(absl::StrCat("its database failed: ", error.what()));
  }
}

}  // namespace

template <typename Work>
auto Database::Read(Work work) const {
  const std::scoped_lock lock(reader_.mutex);
  return Guarded([&] { return work(*reader_.database); });
}

template <typename Work>
absl::Status Database::Write(Work work) {
  const std::scoped_lock lock(writer_.mutex);
  return Guarded([&]() -> absl::Status {
    SQLite::Transaction transaction(*writer_.database, SQLite::TransactionBehavior::IMMEDIATE);
    ELIGO_RETURN_IF_ERROR(work(*writer_.database));
    transaction.commit();
    return absl::OkStatus();
  });
}

Database::Database() = default;
Database::~Database() = default;

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& path,
                                                         bool may_be_new) {
  absl::Status lost = absl::FailedPreconditionError(
      absl::StrCat(path.filename().string(),
                   " is missing or empty, and there are jobs' files; restore it from a "
                   "backup, or move jobs/ away to start afresh"));
  // Before SQLite sees it, which would remove the log of an empty database.
  if (std::error_code error;
      !may_be_new && (std::filesystem::file_size(path, error) == 0 || error)) {
    return lost;
  }
  std::unique_ptr<Database> result(new Database());
  const auto connect = [&](int mode) {
    // An absolute path, since SQLite gives a meaning to some names.
    return std::make_unique<SQLite::Database>(std::filesystem::absolute(path).string(), mode,
                                              kBusyMilliseconds);
  };
  ELIGO_RETURN_IF_ERROR(Guarded([&]() -> absl::Status {
    result->writer_.database = connect(SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
    SQLite::Database& database = *result->writer_.database;
    const int version = database.execAndGet("PRAGMA user_version").getInt();
    if (version < 0 || version > kVersion) {
      return absl::FailedPreconditionError(absl::StrCat("its database has version ", version,
                                                        ", and this eligo reads up to ", kVersion,
                                                        "; upgrade eligo"));
    }
    if (version == 0 && !may_be_new) return lost;
    database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
    // A short log, since moving it into the database takes as much room again.
    database.exec("PRAGMA wal_autocheckpoint = 100");
    for (int from = version; from < kVersion; ++from) {
      SQLite::Transaction transaction(database);
      database.exec(absl::StrCat(kMigrations[from], "PRAGMA user_version = ", from + 1));
      transaction.commit();
    }
    result->reader_.database = connect(SQLite::OPEN_READWRITE);
    for (Query query(database, "SELECT id, status FROM jobs"); query.executeStep();) {
      result->Count(query.Job().state(), 1);
    }
    return absl::OkStatus();
  }));
  result->path_ = path;
  result->inode_ = InodeOf(path);
  return result;
}

bool Database::HasMoved() const { return InodeOf(path_) != inode_; }

absl::Status Database::Insert(const v1::Job& job, const v1::JobSpec& spec,
                              const std::string& request_id) {
  absl::Status status = Write([&](SQLite::Database& database) {
    Query(database,
          "INSERT INTO jobs (id, request_id, init_from, status) "
          "VALUES (?, NULLIF(?, ''), NULLIF(?, ''), ?)",
          job.job_id(), request_id, spec.model().init_from(), job)
        .exec();
    const int64_t number = database.getLastInsertRowid();
    Query(database, "INSERT INTO specs VALUES (?, ?)", number, spec).exec();
    v1::JobEvent queued;
    *queued.mutable_status() = job;
    AddEvent(database, number, queued);
    return absl::OkStatus();
  });
  if (status.ok()) Count(job.state(), 1);
  return status;
}

absl::Status Database::SetDesiredState(const std::string& job_id, DesiredState desired) {
  return Write([&](SQLite::Database& database) -> absl::Status {
    ELIGO_ASSIGN_OR_RETURN(const Row row, FindJob(database, job_id));
    const v1::JobState state = row.job.state();
    if (desired == DesiredState::kCancel && state == v1::JOB_STATE_CANCELLED)
      return absl::OkStatus();
    if (IsFinal(state)) {
      return absl::FailedPreconditionError(
          absl::StrCat("job ", job_id, " is over: ", StateName(state)));
    }
    if (row.desired == DesiredState::kCancel && desired != DesiredState::kCancel) {
      return absl::FailedPreconditionError(absl::StrCat("job ", job_id, " is being cancelled"));
    }
    Query(database, "UPDATE jobs SET wish = ? WHERE number = ?", static_cast<int>(desired),
          row.number)
        .exec();
    return absl::OkStatus();
  });
}

absl::Status Database::Record(const v1::Job& job, std::span<const v1::JobEvent> events) {
  v1::JobState before{};
  absl::Status status = Write([&](SQLite::Database& database) -> absl::Status {
    ELIGO_ASSIGN_OR_RETURN(const Row row, FindJob(database, job.job_id()));
    before = row.job.state();
    Query(database, "UPDATE jobs SET status = ?, finished = ? WHERE number = ?", job,
          IsFinal(job.state()), row.number)
        .exec();
    for (const v1::JobEvent& event : events) AddEvent(database, row.number, event);
    return absl::OkStatus();
  });
  if (status.ok() && before != job.state()) {
    Count(before, -1);
    Count(job.state(), 1);
  }
  return status;
}

absl::Status Database::Delete(const std::string& job_id) {
  v1::JobState before{};
  absl::Status status = Write([&](SQLite::Database& database) -> absl::Status {
    ELIGO_ASSIGN_OR_RETURN(const Row row, FindJob(database, job_id));
    before = row.job.state();
    if (!IsFinal(row.job.state())) {
      return absl::FailedPreconditionError(
          absl::StrCat("job ", job_id, " is ", StateName(row.job.state()), "; cancel it first"));
    }
    Query(database, "DELETE FROM jobs WHERE number = ?", row.number).exec();
    return absl::OkStatus();
  });
  if (status.ok()) Count(before, -1);
  return status;
}

void Database::Count(v1::JobState state, int change) {
  const std::scoped_lock lock(counts_mutex_);
  counts_[state] += change;
}

Database::Counts Database::CountJobs() const {
  const std::scoped_lock lock(counts_mutex_);
  return counts_;
}

absl::StatusOr<std::optional<std::string>> Database::FindRequest(
    const std::string& request_id) const {
  return Read([&](SQLite::Database& database) -> absl::StatusOr<std::optional<std::string>> {
    Query query(database, "SELECT id FROM jobs WHERE request_id = ?", request_id);
    if (!query.executeStep()) return std::nullopt;
    return query.getColumn(0).getString();
  });
}

absl::StatusOr<v1::Job> Database::Job(const std::string& job_id) const {
  ELIGO_ASSIGN_OR_RETURN(
      Row row, Read([&](SQLite::Database& database) { return FindJob(database, job_id); }));
  return std::move(row.job);
}

absl::StatusOr<v1::JobSpec> Database::Spec(const std::string& job_id) const {
  return Read([&](SQLite::Database& database) -> absl::StatusOr<v1::JobSpec> {
    Query query(database, "SELECT spec FROM jobs LEFT JOIN specs ON job = number WHERE id = ?",
                job_id);
    if (!query.executeStep()) return NoSuchJob(job_id);
    ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec spec, query.Spec(0, job_id));
    return ResolveStoredJob(spec);
  });
}

absl::StatusOr<Database::Page> Database::List(int64_t from, int count) const {
  return Read([&](SQLite::Database& database) -> absl::StatusOr<Page> {
    Query query(database,
                "SELECT id, status, number FROM jobs WHERE number <= ? ORDER BY number DESC",
                from == 0 ? std::numeric_limits<int64_t>::max() : from);
    Page page;
    while (std::ssize(page) < count && query.executeStep()) {
      page.emplace_back(query.getColumn(2).getInt64(), query.Job());
    }
    return page;
  });
}

absl::StatusOr<std::vector<event::JobAdded>> Database::Unfinished() {
  std::vector<event::JobAdded> jobs;
  std::vector<v1::JobEvent> failures;
  ELIGO_RETURN_IF_ERROR(Read([&](SQLite::Database& database) {
    Query query(database,
                "SELECT id, status, spec, wish FROM jobs LEFT JOIN specs ON job = number "
                "WHERE NOT finished ORDER BY number");
    while (query.executeStep()) {
      v1::Job job = query.Job();
      if (IsFinal(job.state())) continue;
      if (const absl::StatusOr<v1::JobSpec> spec = query.Spec(2, job.job_id()); spec.ok()) {
        jobs.push_back(
            {job, Needs::Of(*spec), static_cast<DesiredState>(query.getColumn(3).getInt())});
      } else {
        job.set_state(v1::JOB_STATE_FAILED);
        job.set_error(spec.status().message());
        *failures.emplace_back().mutable_status() = job;
      }
    }
    return absl::OkStatus();
  }));
  // On a full disk, the next start does it.
  for (const v1::JobEvent& event : failures) Record(event.status(), {&event, 1}).IgnoreError();
  return jobs;
}

absl::StatusOr<std::vector<v1::JobEvent>> Database::Events(const std::string& job_id,
                                                           int64_t after) const {
  return Read([&](SQLite::Database& database) -> absl::StatusOr<std::vector<v1::JobEvent>> {
    Query query(
        database,
        "SELECT sequence, event FROM events WHERE job = (SELECT number FROM jobs WHERE id = ?) "
        "AND sequence > ? ORDER BY sequence LIMIT 256",
        job_id, after);
    std::vector<v1::JobEvent> events;
    while (query.executeStep()) {
      ELIGO_ASSIGN_OR_RETURN(events.emplace_back(),
                             query.Parse<v1::JobEvent>(1, job_id, "history"));
      events.back().set_sequence(query.getColumn(0).getInt64());
    }
    return events;
  });
}

absl::StatusOr<bool> Database::AnyJobStartsFrom(const std::string& sha256) const {
  return Read([&](SQLite::Database& database) -> absl::StatusOr<bool> {
    return Query(database, "SELECT 1 FROM jobs WHERE init_from = ?", sha256).executeStep();
  });
}

}  // namespace eligo
