#include "drypod/core/cache/cache.h"

#include <gtest/gtest.h>

#include <unistd.h>

#include <chrono>

#include "drypod/core/base/files.h"

namespace drypod {
namespace {

namespace fs = std::filesystem;

class CacheTest : public testing::Test {
 protected:
  static constexpr int64_t kBound = 100'000;

  ~CacheTest() override { fs::remove_all(folder_); }

  // Each entry is dated later than the last, and earlier than now.
  void fill(int first, int end) const {
    for (int i = first; i < end; ++i) {
      const std::string key = digest_of(std::to_string(i));
      cache_.store(key, std::string(900, 'x') + key);
      std::error_code trimmed;
      fs::last_write_time(cache_.path_of(key),
                          fs::file_time_type::clock::now() - std::chrono::hours(1000 - i), trimmed);
    }
  }

  int64_t bytes() const {
    int64_t sum = 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      if (entry.is_regular_file()) sum += static_cast<int64_t>(entry.file_size());
    }
    return sum;
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / ("cache-" + std::to_string(getpid()));
  const Cache cache_{folder_, kBound};
};

TEST_F(CacheTest, StaysInItsBoundAndKeepsWhatIsUsed) {
  for (int i = 0; i < 500; i += 10) {
    fill(i, i + 10);
    ASSERT_TRUE(cache_.find(digest_of("0")));
    ASSERT_LE(bytes(), kBound);
  }
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
  EXPECT_FALSE(cache_.find(digest_of("1")));
  EXPECT_EQ(cache_.find(digest_of("499")), std::string(900, 'x') + digest_of("499"));
}

TEST_F(CacheTest, RemovesNeitherOthersFilesNorAFolderInUse) {
  const fs::path held = cache_.hold_folder(digest_of("held"));
  const fs::path abandoned = folder_ / "ttnn-0123456789abcdef";
  fs::create_directory(abandoned);
  for (const fs::path& file : {held / "kernel", abandoned / "kernel", folder_ / "notes.txt"}) {
    write_file(file, "text");
  }
  for (const fs::path& old : {held, abandoned, folder_ / "notes.txt"}) {
    fs::last_write_time(old, fs::file_time_type::clock::now() - std::chrono::hours(2000));
  }
  const fs::path alike = cache_.path_of(digest_of("another program's"));
  write_file(alike, digest_of("some") + " other text");
  fs::last_write_time(alike, fs::file_time_type::clock::now() - std::chrono::hours(2000));
  fill(0, 300);
  EXPECT_TRUE(fs::exists(alike));
  EXPECT_TRUE(fs::exists(held / "kernel"));
  EXPECT_TRUE(fs::exists(folder_ / "notes.txt"));
  EXPECT_FALSE(fs::exists(abandoned));
}

}  // namespace
}  // namespace drypod
