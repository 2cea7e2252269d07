#include "transport/tcp/link.h"

#include <boost/asio/post.hpp>
#include <utility>

namespace drypod::transport::tcp {

namespace asio = boost::asio;
using boost::system::error_code;

Link::Link(asio::io_context& loop, HostId peer, Socket socket, Delivery& delivery,
           TrafficCounter& traffic)
    : loop_(loop),
      peer_(peer),
      delivery_(delivery),
      traffic_(traffic),
      writer_(socket.descriptor()),
      socket_(loop) {
  const bool v4 = socket.local_address().family() == AF_INET;
  socket_.assign(v4 ? asio::ip::tcp::v4() : asio::ip::tcp::v6(), socket.descriptor());
  socket.release();
  read();
}

void Link::send(FrameKind kind, Message message) {
  // Posting also wakes a thread that sleeps in the loop.
  if (writer_.write(kind, std::move(message))) asio::post(loop_, [this] { await_writable(); });
}

void Link::read() {
  const std::span<std::byte> space = reader_.space();
  socket_.async_read_some(asio::buffer(space.data(), space.size()),
                          [this](const error_code& error, size_t bytes) { on_read(error, bytes); });
}

void Link::on_read(const error_code& error, size_t bytes) {
  delivery_.moved = true;
  if (error) {
    fail(error == asio::error::eof ? "its connection ended without a goodbye"
                                   : "its connection broke: " + error.message());
    return;
  }
  reader_.commit(bytes);
  try {
    while (std::optional<Frame> frame = reader_.next()) {
      if (frame->kind == FrameKind::kAbandon) throw FrameError("it left without closing");
      if (frame->kind == FrameKind::kGoodbye) {
        hang_up();
        return;
      }
      if (delivery_.receiver == nullptr) continue;
      traffic_.count_received(frame->message);
      delivery_.receiver->on_message(peer_, std::move(frame->message));
    }
  } catch (const FrameError& broken) {
    fail(broken.what());
    return;
  }
  read();
}

void Link::await_writable() {
  if (!socket_.is_open()) return;
  // An error shows again in the write that follows.
  socket_.async_wait(asio::socket_base::wait_write, [this](const error_code&) { on_writable(); });
}

void Link::on_writable() {
  const FrameWriter::Outcome outcome = writer_.flush();
  delivery_.moved |= outcome.moved;
  if (outcome.pending) await_writable();
  if (outcome.drained && delivery_.receiver != nullptr) delivery_.receiver->on_drained(peer_);
}

void Link::hang_up() {
  // The writer stops first, or it could write to a descriptor that has been reused.
  const bool drained = writer_.stop();
  const asio::ip::tcp::socket closing = std::move(socket_);
  if (drained && delivery_.receiver != nullptr) delivery_.receiver->on_drained(peer_);
}

// Only a read leads here, and none follows, so a peer fails once.
void Link::fail(std::string_view reason) {
  hang_up();
  if (delivery_.receiver != nullptr) delivery_.receiver->on_failure(peer_, reason);
}

}  // namespace drypod::transport::tcp
