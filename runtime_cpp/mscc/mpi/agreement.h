// How the ranks agree on what comes next, on a communicator that is mscc's own.
//
// MPI itself hangs or corrupts memory when ranks call different things. So each rank first announces its intent, in
// a small collective that is the same for all intents. Leaving the job is an intent too.
//
// A call that has done collectives, or has failed, ends with a notice: an intent whose answer nobody waits for. A
// failure's notice meets either the next collective of the others, which then fails, or the notice that ends their
// call, which goes unread. So the failed rank has its error at once, and all are in step at their next call.
#pragma once

#include "job.h"

namespace mscc {
namespace {
namespace mpi {

enum Role : int32_t { kWaits, kHasFinished, kHasFailed };

struct Intent {
  Role role;
  int32_t rank;
  uint64_t digest;
  // How many calls the rank has ended since all last agreed.
  int64_t calls;
  // In words, since those are what an error shows. What follows a line break is detail, on which ranks may differ.
  char text[400];

  __attribute__((format(printf, 2, 3))) static Intent of(Role role, const char* format, ...) {
    Intent intent = {role, job.rank, 14695981039346656037u, 0, {}};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(intent.text, sizeof intent.text, format, arguments);
    va_end(arguments);
    for (const char* letter = intent.text; *letter && *letter != '\n'; ++letter) {
      intent.digest = (intent.digest ^ static_cast<uint8_t>(*letter)) * 1099511628211u;
    }
    return intent;
  }

  bool operator<(const Intent& other) const {
    if (role != other.role) return role < other.role;
    if (digest != other.digest) return digest < other.digest;
    return calls != other.calls ? calls < other.calls : rank < other.rank;
  }
};

struct Ballot {
  Intent least, greatest;
};

inline void tally(void* given, void* kept, int* count, MPI_Datatype*) {
  for (int i = 0; i < *count; ++i) {
    char* const place = static_cast<char*>(kept) + i * sizeof(Ballot);
    Ballot one, both;  // MPI may not have aligned them.
    memcpy(&one, static_cast<char*>(given) + i * sizeof(Ballot), sizeof one);
    memcpy(&both, place, sizeof both);
    if (one.least < both.least) both.least = one.least;
    if (both.greatest < one.greatest) both.greatest = one.greatest;
    memcpy(place, &both, sizeof both);
  }
}

class Agreement {
 public:
  void propose(Intent intent) {
    intent.calls = job.calls_since_agreement;
    own_ = {intent, intent};
    MSCC_MPI(MPI_Iallreduce, &own_, &all_, 1, job.ballot_type, job.tally, job.communicator, &request_);
  }

  bool is_answered() { return is_done(request_); }

  // A rank that waits calls this. If it has met the notice of an earlier call, it asks again, as all that wait do.
  bool is_settled() {
    if (!is_answered()) return false;
    const Intent& last = all_.greatest;
    if (last.role == kHasFinished || (last.role == kHasFailed && last.calls < all_.least.calls)) {
      propose(own_.least);
      return false;
    }
    if (is_unanimous()) job.calls_since_agreement = 0, ++job.agreements;
    return true;
  }

  bool is_unanimous() const { return all_.greatest.role == kWaits && all_.least.digest == all_.greatest.digest; }

  void explain(char* message, size_t room) const {
    const Intent &own = own_.least, &other = own.digest == all_.greatest.digest ? all_.least : all_.greatest;
    snprintf(message, room, "the ranks disagree:\n  rank %d %s\n  rank %d %s", own.rank, own.text, other.rank, other.text);
  }

 private:
  Ballot own_, all_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

struct Notice {
  Agreement agreement;
  Notice* next;
};

// Returns at once. The notice travels during whatever this rank next asks of MPI.
inline void give_notice(const Intent& intent) {
  auto* notice = static_cast<Notice*>(job.notices);
  while (notice && !notice->agreement.is_answered()) notice = notice->next;
  if (!notice) {
    void* const memory = malloc(sizeof(Notice));
    if (!memory) end_job("out of memory");
    job.notices = notice = new (memory) Notice{{}, static_cast<Notice*>(job.notices)};
  }
  notice->agreement.propose(intent);
  notice->agreement.is_answered();  // Some MPIs send nothing before the first poll.
}

// This is the one collective that mscc does on MPI_COMM_WORLD.
inline void connect(const Deadline& deadline) {
  if (job.is_connected) return;
  MPI_Request request;
  MSCC_MPI(MPI_Comm_idup, MPI_COMM_WORLD, &job.communicator, &request);
  deadline.wait([&] { return is_done(request); }, "waits for all the ranks to join");
  MSCC_MPI(MPI_Comm_set_errhandler, job.communicator, MPI_ERRORS_RETURN);
  MSCC_MPI(MPI_Type_contiguous, sizeof(Ballot), MPI_BYTE, &job.ballot_type);
  MSCC_MPI(MPI_Type_commit, &job.ballot_type);
  MSCC_MPI(MPI_Op_create, tally, true, &job.tally);
  job.is_connected = job.is_expected = true;
}

// Returns when all ranks are leaving. Until then, each collective of the others fails.
inline void disconnect(const Intent& intent, const Deadline& deadline) {
  Agreement agreement;
  do {
    agreement.propose(intent);
    deadline.wait([&] { return agreement.is_settled(); }, "waits for the others to end");
  } while (!agreement.is_unanimous());
  while (auto* notice = static_cast<Notice*>(job.notices)) {
    deadline.wait([&] { return notice->agreement.is_answered(); }, "waits for the others to end");
    job.notices = notice->next;
    free(notice);
  }
  MSCC_MPI(MPI_Op_free, &job.tally);
  MSCC_MPI(MPI_Type_free, &job.ballot_type);
  MSCC_MPI(MPI_Comm_free, &job.communicator);
  job.is_connected = job.is_expected = false;
}

}  // namespace mpi
}  // namespace
}  // namespace mscc
