// The collectives of `mscc/primitives/collectives.py`. A driver starts one, goes on computing, and calls `advance`
// between kernels, since MPI moves data only while it is being called. `wait` completes all that were started.
#pragma once

#include <limits.h>

#include "mpi_job.h"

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

  // Whether nothing is left to wait for.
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
    const char* complaint = "MSCC_MPI_TIMEOUT has passed, and still no answer came while this rank ";
    poll_until([&] { return advance(); }, job().timeout, complaint, intent_.text);
    for (int i = 0; delivers && i < done_; ++i) {
      if (items_[i].destination) memcpy(items_[i].destination, &items_[i].number_received, items_[i].received_bytes);
    }
    const bool failed = disagrees_;
    if (failed) agreement_.explain(intent_, model.error, sizeof model.error);
    count_ = posted_ = done_ = disagrees_ = 0;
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
    Intent intent;
    intent.set("is at %s%s of %lld %s%d%s%s", names[exchange.kind], root, static_cast<long long>(exchange.count), type,
               exchange.format.bytes * 8, exchange.on_gpu ? " on the GPU" : "", exchange.where);
    return intent;
  }

  // Unsigned sums wrap around as signed ones must.
  static MPI_Datatype type_of(Format format) {
    if (format.kind == 'f' && format.bytes > 2) return format.bytes == 4 ? MPI_FLOAT : MPI_DOUBLE;
    return format.bytes == 1 ? MPI_UINT8_T : format.bytes == 2 ? MPI_UINT16_T : format.bytes == 4 ? MPI_UINT32_T : MPI_UINT64_T;
  }

  // Some CUDA-aware MPIs take the GPU's memory only in their blocking calls. After the agreement, those cannot hang.
  static void post(Item& item) {
    const auto [kind, format, sent, received, long_count, root, blocks, where] = item.exchange;
    const int count = static_cast<int>(long_count);
    const MPI_Datatype type = type_of(format);
    const MPI_Comm all = MPI_COMM_WORLD;
    MPI_Request* const request = &item.request;
    if (count == 0) return;
    if (kind == kAllReduce) {
      blocks ? MPI_Allreduce(sent, received, count, type, MPI_SUM, all) : MPI_Iallreduce(sent, received, count, type, MPI_SUM, all, request);
    } else if (kind == kAllGather) {
      blocks ? MPI_Allgather(sent, count, type, received, count, type, all) : MPI_Iallgather(sent, count, type, received, count, type, all, request);
    } else if (kind == kReduceScatter) {
      blocks ? MPI_Reduce_scatter_block(sent, received, count, type, MPI_SUM, all)
             : MPI_Ireduce_scatter_block(sent, received, count, type, MPI_SUM, all, request);
    } else {
      if (job().rank == root && blocks) MPI_Sendrecv(sent, count, type, 0, 0, received, count, type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
      if (job().rank == root && !blocks) memcpy(received, sent, long_count * format.bytes);
      blocks ? MPI_Bcast(received, count, type, root, all) : MPI_Ibcast(received, count, type, root, all, request);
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

__attribute__((noinline)) inline int start(Model& model, const Exchange& exchange, int64_t ranks) {
  MSCC_TRY(check_job(model));
  if (ranks != job().size) {
    return model.fail(kBadArgument, "this program was compiled for %lld ranks, and the job has %d%s", static_cast<long long>(ranks), job().size, exchange.where);
  }
  if (exchange.root >= ranks) return model.fail(kBadArgument, "the job has no rank %d%s", exchange.root, exchange.where);
  if (exchange.count > INT_MAX) return model.fail(kBadArgument, "a collective takes at most %d elements%s", INT_MAX, exchange.where);
  if (queue.is_full()) MSCC_TRY(wait(model));
  const int64_t bytes = exchange.count * exchange.format.bytes;
  queue.add(exchange, bytes * (exchange.kind == kReduceScatter ? ranks : 1), bytes * (exchange.kind == kAllGather ? ranks : 1));
  advance();
  return kOk;
}

// Ends a call that has collectives. If it has failed here, the other ranks fail too, at their next collective.
inline int conclude(Model& model, int status) {
  if (status == kOk || status == kCommunication) return status;
  char own_error[sizeof model.error];
  memcpy(own_error, model.error, sizeof own_error);
  Intent intent;
  intent.set("has failed\n    %.350s", status == kRaised && model.host ? "with an exception" : own_error);
  if (check_job(model) == kOk && queue.wait(model, false) == kOk) {
    announce(intent, job().timeout, "it has failed, and the other ranks do not answer");
  }
  memcpy(model.error, own_error, sizeof own_error);
  return status;
}

template <auto Driver, class... Arguments>
int together(Model& model, Arguments... arguments) {
  return conclude(model, Driver(model, arguments...));
}

}  // namespace mpi

inline int own_rank(Model& model, int64_t* rank, const char*) {
  *rank = mpi::job().rank;
  return mpi::check_job(model);
}

inline int rank_count(Model& model, int64_t* count, const char*) {
  *count = mpi::job().size;
  return mpi::check_job(model);
}

}  // namespace
}  // namespace mscc
