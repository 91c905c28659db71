// The collectives of `mscc/primitives/collectives.py`. A driver starts one, goes on computing, and calls `advance`
// between kernels, since MPI moves data only while it is being called. `wait` completes all that were started.
#pragma once

#include <limits.h>

#include "exit.h"

namespace mscc {
namespace {
namespace mpi {

enum Kind : int { kAllReduce, kAllGather, kReduceScatter, kFromRoot };

struct Exchange {
  Kind kind;
  Format format;
  const void* sent;
  void* received;
  int64_t count;  // Of what one rank gives to, or takes from, one other.
  int root;
  bool on_gpu;
  const char* where;
};

// The order on the wire is the same for all ranks, whenever each polls: agreement, data, agreement, data.
class Queue {
 public:
  static constexpr int kCapacity = 32;

  bool is_empty() const { return count_ == 0; }
  bool is_full() const { return count_ == kCapacity; }

  void add(const Exchange& exchange, int64_t sent_bytes, int64_t received_bytes) {
    Item& item = items_[count_++] = {exchange, MPI_REQUEST_NULL, 0, 0, nullptr, received_bytes};
    // A single number is a local variable of the driver, which an error may end before MPI is done with it.
    if (!exchange.on_gpu && sent_bytes && sent_bytes <= 8) item.exchange.sent = memcpy(&item.number_sent, exchange.sent, sent_bytes);
    if (!exchange.on_gpu && received_bytes && received_bytes <= 8) {
      item.destination = exchange.received;
      item.exchange.received = &item.number_received;
    }
  }

  // Returns whether nothing is left to wait for.
  bool advance() {
    while (posted_ < count_ && !disagrees_) {
      if (!is_proposed_) agreement_.propose(intent_ = intent_of(items_[posted_].exchange));
      is_proposed_ = !agreement_.is_settled();
      if (is_proposed_) break;
      if (!(disagrees_ = !agreement_.is_unanimous())) post(items_[posted_++]);
    }
    while (done_ < posted_ && is_done(items_[done_].request)) ++done_;
    return done_ == posted_ && (posted_ == count_ || disagrees_);
  }

  int wait(Model& model, bool delivers) {
    if (is_empty()) return kOk;
    Deadline().wait([&] { return advance(); }, intent_.text);
    for (int i = 0; delivers && i < done_; ++i) {
      if (items_[i].destination) memcpy(items_[i].destination, &items_[i].number_received, items_[i].received_bytes);
    }
    const bool failed = disagrees_;
    if (failed) agreement_.explain(model.error, sizeof model.error);
    count_ = posted_ = done_ = disagrees_ = 0;
    unclaim();
    return failed ? kCommunication : kOk;
  }

 private:
  struct Item {
    Exchange exchange;
    MPI_Request request;
    uint64_t number_sent, number_received;
    void* destination;
    int64_t received_bytes;
  };

  static Intent intent_of(const Exchange& exchange) {
    const char* const names[] = {"AllReduce", "AllGather", "ReduceScatter", "Broadcast"};
    const char kind = exchange.format.kind;
    const char* type = kind == 'f' ? "float" : kind == 'V' ? "bfloat" : kind == 'i' ? "int" : kind == 'u' ? "uint" : "bool";
    char root[32] = "";
    if (exchange.kind == kFromRoot) snprintf(root, sizeof root, " from rank %d", exchange.root);
    return Intent::of(kWaits, "is at %s%s of %lld %s%d%s%s", names[exchange.kind], root, static_cast<long long>(exchange.count),
                      type, exchange.format.bytes * 8, exchange.on_gpu ? " on the GPU" : "", exchange.where);
  }

  // Unsigned sums wrap around as signed ones must. Types of one and two bytes are only ever copied.
  static MPI_Datatype type_of(Format format) {
    if (format.kind == 'f' && format.bytes > 2) return format.bytes == 4 ? MPI_FLOAT : MPI_DOUBLE;
    return format.bytes == 1 ? MPI_UINT8_T : format.bytes == 2 ? MPI_UINT16_T : format.bytes == 4 ? MPI_UINT32_T : MPI_UINT64_T;
  }

  // Some CUDA-aware MPIs take the GPU's memory only in their blocking calls. After the agreement, those cannot hang.
  static void post(Item& item) {
    const auto [kind, format, sent, received, long_count, root, blocks, where] = item.exchange;
    const int count = static_cast<int>(long_count);
    const MPI_Datatype type = type_of(format);
    const MPI_Comm all = job.communicator;
    MPI_Request* const request = &item.request;
    if (count == 0) return;
    if (kind == kAllReduce) {
      if (blocks) MSCC_MPI(MPI_Allreduce, sent, received, count, type, MPI_SUM, all);
      else MSCC_MPI(MPI_Iallreduce, sent, received, count, type, MPI_SUM, all, request);
    } else if (kind == kAllGather) {
      if (blocks) MSCC_MPI(MPI_Allgather, sent, count, type, received, count, type, all);
      else MSCC_MPI(MPI_Iallgather, sent, count, type, received, count, type, all, request);
    } else if (kind == kReduceScatter) {
      if (blocks) MSCC_MPI(MPI_Reduce_scatter_block, sent, received, count, type, MPI_SUM, all);
      else MSCC_MPI(MPI_Ireduce_scatter_block, sent, received, count, type, MPI_SUM, all, request);
    } else if (blocks) {
      if (job.rank == root) MSCC_MPI(MPI_Sendrecv, sent, count, type, root, 0, received, count, type, root, 0, all, MPI_STATUS_IGNORE);
      MSCC_MPI(MPI_Bcast, received, count, type, root, all);
    } else {
      if (job.rank == root) memcpy(received, sent, long_count * format.bytes);
      MSCC_MPI(MPI_Ibcast, received, count, type, root, all, request);
    }
  }

  Item items_[kCapacity];
  int count_ = 0, posted_ = 0, done_ = 0;
  bool is_proposed_ = false, disagrees_ = false;
  Intent intent_;
  Agreement agreement_;
};

thread_local Queue queue;

inline void advance() {
  // One poll takes one step of MPI's schedule, and a few in a row cost less than waiting for the next kernel.
  for (int poll = 0; poll < 8 && !queue.advance(); ++poll) {
  }
}

inline int wait(Model& model) { return queue.wait(model, true); }

inline int refuse_if(Model& model, const char* problem) { return problem ? model.fail(kCommunication, "%s", problem) : kOk; }

__attribute__((noinline)) inline int start(Model& model, const Exchange& exchange, int64_t ranks) {
  MSCC_TRY(refuse_if(model, problem_of_collectives()));
  if (ranks != job.size) {
    return model.fail(kBadArgument, "this program was compiled for %lld ranks, and the job has %d%s", static_cast<long long>(ranks), job.size, exchange.where);
  }
  if (exchange.root >= ranks) return model.fail(kBadArgument, "the job has no rank %d%s", exchange.root, exchange.where);
  if (exchange.count > INT_MAX) return model.fail(kBadArgument, "a collective takes at most %d elements%s", INT_MAX, exchange.where);
  if (queue.is_full()) MSCC_TRY(wait(model));
  if (queue.is_empty() && !claim()) {
    return model.fail(kCommunication, "another thread is in a collective, and the ranks could not tell which comes first; "
                                      "call collectives from one thread at a time%s", exchange.where);
  }
  connect(Deadline());
  const int64_t bytes = exchange.count * exchange.format.bytes;
  queue.add(exchange, bytes * (exchange.kind == kReduceScatter ? ranks : 1), bytes * (exchange.kind == kAllGather ? ranks : 1));
  advance();
  return kOk;
}

// Tells the other ranks that this call has failed, once they have had all that it has started.
__attribute__((cold, noinline)) inline void report_failure(Model& model, int status) {
  char own_error[sizeof model.error];
  memcpy(own_error, model.error, sizeof own_error);
  if (!problem_of_collectives() && queue.wait(model, false) == kOk && claim()) {
    connect(Deadline());
    give_notice(Intent::of(kHasFailed, "has failed\n    %.350s", status == kRaised && model.host ? "with an exception" : own_error));
    unclaim();
  }
  memcpy(model.error, own_error, sizeof own_error);
}

// Runs a call that may have collectives. If it fails here, so does the next one that the others do in that call.
template <auto Driver, class... Arguments>
int together(Model& model, Arguments... arguments) {
  const int64_t agreements = job.agreements;
  const int status = Driver(model, arguments...);
  if (status != kOk && status != kCommunication) report_failure(model, status);
  if (status == kOk && job.agreements != agreements && job.is_connected && may_call_mpi_here() && claim()) {
    give_notice(Intent::of(kHasFinished, "has finished a call"));
    unclaim();
  }
  ++job.calls_since_agreement;
  return status;
}

}  // namespace mpi

// These two send nothing, so they serve on any thread, and on one rank alone.
inline int own_rank(Model& model, int64_t* rank, const char*) {
  MSCC_TRY(mpi::refuse_if(model, mpi::problem_of_joining()));
  *rank = mpi::job.rank;
  return kOk;
}

inline int rank_count(Model& model, int64_t* count, const char*) {
  MSCC_TRY(mpi::refuse_if(model, mpi::problem_of_joining()));
  *count = mpi::job.size;
  return kOk;
}

}  // namespace
}  // namespace mscc
