#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <string_view>

#include "transport/common/traffic_counter.h"
#include "transport/tcp/frame_reader.h"
#include "transport/tcp/frame_writer.h"
#include "transport/tcp/socket.h"

namespace drypod::transport::tcp {

// What the links of one host report to. It belongs to the thread that is running the event loop.
struct Delivery {
  Receiver* receiver = nullptr;  // Null while closing, when what arrives is discarded.
  bool moved = false;
};

// The connection to one peer. Only the event loop touches the Asio socket; other threads write
// through the FrameWriter. The loop must not run once a link has been destroyed.
class Link {
 public:
  Link(boost::asio::io_context& loop, HostId peer, Socket socket, Delivery& delivery,
       TrafficCounter& traffic);

  // These may be called from any thread.
  void send(FrameKind kind, Message message);
  bool congested() const { return writer_.congested(); }
  size_t undelivered_bytes() { return writer_.undelivered_bytes(); }

 private:
  void read();
  void on_read(const boost::system::error_code& error, size_t bytes);
  void await_writable();
  void on_writable();
  void hang_up();
  void fail(std::string_view reason);

  boost::asio::io_context& loop_;
  const HostId peer_;
  Delivery& delivery_;
  TrafficCounter& traffic_;
  FrameWriter writer_;
  FrameReader reader_;
  boost::asio::ip::tcp::socket socket_;
};

}  // namespace drypod::transport::tcp
