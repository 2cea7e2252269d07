#include "drypod/scheduler/runtime/strand.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>

#include "drypod/transport/local/factory.h"

namespace drypod::scheduler {
namespace {

class StrandTest : public testing::Test, transport::Receiver {
 protected:
  StrandTest() { executor_.grow_to(2); }
  ~StrandTest() override { executor_.stop(); }

  void on_control_loop(const Executor::Task& task) {
    const auto packaged = std::make_shared<std::packaged_task<void()>>(task);
    std::future<void> done = packaged->get_future();
    executor_.post([packaged] { (*packaged)(); });
    done.get();
  }

  void on_message(HostId /*from*/, transport::Message /*message*/) override {}
  void on_drained(HostId /*peer*/) override {}
  void on_failure(HostId /*peer*/, std::string_view /*reason*/) override {}

  std::promise<std::string> error_;
  std::promise<void> release_;
  std::promise<void> done_;
  std::unique_ptr<transport::Transport> link_ = std::move(transport::make_local(1).front());
  Executor executor_{*link_, *this, {.on_error = [this](const std::exception& error) {
                       error_.set_value(error.what());
                     }}};
  Strand strand_{executor_};
};

TEST_F(StrandTest, TheControlLoopGoesOnWhileWorkRunsAndWhatIsQueuedKeepsItsOrder) {
  std::vector<int> order;
  on_control_loop([&] {
    strand_.after_queued([&] { order.push_back(0); });
    strand_.run([&] { release_.get_future().wait(); }, [&] { order.push_back(2); });
    strand_.after_queued([&] { order.push_back(3); });
    strand_.run([] {}, [&] { done_.set_value(); });
  });
  on_control_loop([&] { order.push_back(1); });
  release_.set_value();
  done_.get_future().wait();
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2, 3));
}

TEST_F(StrandTest, CancellingWaitsForTheWorkThatHasBegunAndDropsTheRest) {
  std::promise<void> begun;
  int steps = 0;
  on_control_loop([&] {
    strand_.run(
        [&] {
          begun.set_value();
          release_.get_future().wait();
          steps += 1;
        },
        [&] { steps += 10; });
    strand_.run([&] { steps += 100; }, [&] { steps += 1000; });
  });
  begun.get_future().wait();
  on_control_loop([&] {
    release_.set_value();
    strand_.cancel();
    EXPECT_EQ(steps, 1);
    strand_.run([] {}, [&] { done_.set_value(); });
  });
  done_.get_future().wait();
  EXPECT_EQ(steps, 1);
}

TEST_F(StrandTest, WhatWorkThrowsReachesTheControlLoop) {
  on_control_loop(
      [&] { strand_.run([] { throw std::runtime_error("no"); }, [] { ADD_FAILURE(); }); });
  EXPECT_EQ(error_.get_future().get(), "no");
}

}  // namespace
}  // namespace drypod::scheduler
