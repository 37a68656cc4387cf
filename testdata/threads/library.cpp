// The C++ library's threads. What it prints depends on neither the cores nor the schedule.
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <future>
#include <mutex>
#include <thread>

using namespace std::chrono_literals;

static std::atomic<int> constructed, destroyed;

struct Slow {
  Slow() { std::this_thread::sleep_for(1ms), constructed++; }
  ~Slow() { destroyed++; }
};

template <class Function> static void in_threads(Function function) {
  std::thread threads[4];
  for (int i = 0; i < 4; i++) threads[i] = std::thread(function, i);
  for (auto &thread : threads) thread.join();
}

int main() {
  std::once_flag flag;
  std::atomic<int> attempts, rethrown, turn;
  in_threads([&](int number) {
    static Slow shared;
    thread_local Slow own;
    std::call_once(flag, [&] { std::this_thread::sleep_for(1ms), attempts++; });
    // Each thread sleeps while it handles an exception of its own.
    try {
      try {
        throw number;
      } catch (int) {
        std::this_thread::sleep_for(1ms * (4 - number));
        throw;
      }
    } catch (int thrown) {
      rethrown += thrown == number && std::uncaught_exceptions() == 0;
    }
    for (int seen; (seen = turn) != number;) turn.wait(seen);
    turn++, turn.notify_all();
  });
  std::printf("%d constructed, %d destroyed, once %d, rethrown %d\n", +constructed, +destroyed, +attempts, +rethrown);

  std::mutex mutex;
  std::condition_variable changed;
  std::promise<int> promise;
  bool is_ready = false;
  auto doubled = std::async(std::launch::async, [&, given = promise.get_future()]() mutable {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return is_ready; });
    throw 2 * given.get();
  });
  bool timed_out = doubled.wait_for(2ms) == std::future_status::timeout;
  {
    std::unique_lock lock(mutex);
    timed_out &= changed.wait_for(lock, 1ms) == std::cv_status::timeout;
    is_ready = true;
  }
  changed.notify_one(), promise.set_value(21);
  try {
    doubled.get();
  } catch (int thrown) {
    std::printf("timed out %d, future %d\n", timed_out, thrown);
  }

  std::thread([] {
    Slow unwound;
    pthread_exit(nullptr);
  }).join();
  std::printf("%d destroyed after pthread_exit\n", +destroyed);
}
