// Lets Ctrl-C end a call from Python. A handler sets the word that long loops keep reading, in every thread.
//
// The handler is in place only while such a call runs, and passes each signal on to the one that it displaced. So the
// libraries of one process need not know of each other, and Python still runs its own handler after the call.
#pragma once

#include <pthread.h>
#include <signal.h>

#include "../core/model.h"

namespace mscc {
namespace {
namespace interrupt {

// Python handles signals in its main thread, so only calls from that thread use these.
struct sigaction displaced;
volatile sig_atomic_t patience, is_stopping;
pthread_t watcher;

inline void on_signal(int number, siginfo_t* details, void* context) {
  patience = patience - 1;
  if (patience <= 0) is_stopping = 1;
  if (displaced.sa_flags & SA_SIGINFO) {
    displaced.sa_sigaction(number, details, context);
  } else if (displaced.sa_handler != SIG_DFL && displaced.sa_handler != SIG_IGN) {
    displaced.sa_handler(number);
  }
}

// While it lives, this many interrupts end the model's call. With 0, none does.
class Watch {
 public:
  Watch(Model& model, int interrupts)
      : model_(model), outer_(model.stop), is_first_(interrupts && watcher != pthread_self()) {
    if (interrupts) model.stop = &is_stopping;
    if (!is_first_) return;
    watcher = pthread_self();
    is_stopping = 0;
    patience = interrupts;
    struct sigaction action = {}, found;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGINT, &action, &found);
    if (found.sa_sigaction != on_signal) displaced = found;  // It is, after another thread has forked during a call.
  }

  ~Watch() {
    model_.stop = outer_;
    if (!is_first_) return;
    struct sigaction found;
    sigaction(SIGINT, &displaced, &found);
    if (found.sa_sigaction != on_signal) sigaction(SIGINT, &found, nullptr);  // A callback has set its own.
    watcher = {};
  }

 private:
  Model& model_;
  const volatile int* const outer_;
  const bool is_first_;
};

}  // namespace interrupt
}  // namespace
}  // namespace mscc
