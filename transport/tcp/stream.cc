// All use of OpenSSL's TLS. Asio's own TLS stream would let only the event loop write, and copies
// every byte twice more.

#include "drypod/transport/tcp/stream.h"

#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <utility>

#include "drypod/core/base/error.h"

namespace drypod::transport::tcp {
namespace {

using Key = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

constexpr std::string_view kIdentity = "drypod";

template <auto Free>
struct Freer {
  void operator()(auto* object) const { Free(object); }
};
template <typename T, auto Free>
using Owned = std::unique_ptr<T, Freer<Free>>;

unsigned give_key(SSL* ssl, const char* /*identity*/, unsigned char* key, unsigned room) {
  const Key& ours = *static_cast<const Key*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)));
  if (room < ours.size()) return 0;
  std::ranges::copy(ours, key);
  return ours.size();
}

unsigned offer_key(SSL* ssl, const char* /*hint*/, char* identity, unsigned identity_room,
                   unsigned char* key, unsigned room) {
  if (identity_room <= kIdentity.size()) return 0;
  identity[kIdentity.copy(identity, kIdentity.size())] = '\0';
  return give_key(ssl, identity, key, room);
}

// What OpenSSL reads and writes through. Its own sockets would raise SIGPIPE.
struct Wire {
  int descriptor;
  int error = 0;

  // No exception may cross OpenSSL. `retry_reason` is why the call is to be repeated, if it moved
  // nothing.
  static int transfer(BIO* bio, int retry_reason, const auto& call) {
    Wire& wire = *static_cast<Wire*>(BIO_get_data(bio));
    BIO_clear_retry_flags(bio);
    try {
      if (const size_t count = call(wire.descriptor)) return static_cast<int>(count);
      BIO_set_flags(bio, retry_reason | BIO_FLAGS_SHOULD_RETRY);
    } catch (const SocketError& error) {
      wire.error = error.code().value();
    }
    return -1;
  }

  static int read(BIO* bio, char* bytes, int size) {
    return transfer(bio, BIO_FLAGS_READ, [&](int descriptor) {
      return receive_some(descriptor, std::as_writable_bytes(std::span(bytes, size)));
    });
  }

  static int write(BIO* bio, const char* bytes, int size) {
    iovec piece{const_cast<char*>(bytes), static_cast<size_t>(size)};
    return transfer(bio, BIO_FLAGS_WRITE,
                    [&](int descriptor) { return send_some(descriptor, {&piece, 1}); });
  }

  static long control(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
  }
};

}  // namespace

TokenError::TokenError() : SocketError(EKEYREJECTED) {}

struct Credentials::State {
  Key key{};
  Owned<SSL_CTX, SSL_CTX_free> context{SSL_CTX_new(TLS_method())};
  Owned<BIO_METHOD, BIO_meth_free> wire{BIO_meth_new(BIO_TYPE_SOURCE_SINK, "drypod")};
};

Credentials::Credentials(std::string_view token) : state_(std::make_shared<State>()) {
  SSL_CTX* const context = state_->context.get();
  BIO_METHOD* const wire = state_->wire.get();
  if (context == nullptr || wire == nullptr ||
      SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") != 1 ||
      SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
             state_->key.data()) == nullptr) {
    throw ClusterError("OpenSSL cannot provide TLS 1.3");
  }
  SSL_CTX_set_app_data(context, &state_->key);
  SSL_CTX_set_psk_server_callback(context, give_key);
  SSL_CTX_set_psk_client_callback(context, offer_key);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  BIO_meth_set_read(wire, Wire::read);
  BIO_meth_set_write(wire, Wire::write);
  BIO_meth_set_ctrl(wire, Wire::control);
}

class Stream::Tls {
 public:
  Tls(int descriptor, const Credentials& credentials)
      : shared_(credentials.state_), wire_{descriptor}, ssl_(SSL_new(shared_->context.get())) {
    BIO* const bio = ssl_ ? BIO_new(shared_->wire.get()) : nullptr;
    if (bio == nullptr) throw SocketError(ENOMEM);
    BIO_set_data(bio, &wire_);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
    SSL_set_accept_state(ssl_.get());
  }

  void speak_first() {
    SSL_set_connect_state(ssl_.get());
    // No authority is trusted, so no certificate can stand in for the key.
    SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
  }

  short prove() {
    const short events = attempt<TokenError>([&] { return SSL_do_handshake(ssl_.get()); });
    // To OpenSSL, a session from a pre-shared key is a reused one.
    if (events == 0 && SSL_session_reused(ssl_.get()) != 1) throw TokenError();
    return events;
  }

  size_t read(std::span<std::byte> bytes) {
    size_t count = 0;
    attempt<Garbled>([&] { return SSL_read_ex(ssl_.get(), bytes.data(), bytes.size(), &count); });
    return count;
  }

  size_t write(std::span<iovec> pieces) {
    size_t total = 0;
    while (!pieces.empty()) {
      const iovec record = next_record(pieces);
      size_t count = 0;
      attempt<Garbled>(
          [&] { return SSL_write_ex(ssl_.get(), record.iov_base, record.iov_len, &count); });
      if (count == 0) break;
      total += count;
      pieces = after(pieces, count);
    }
    return total;
  }

 private:
  struct Garbled : SocketError {
    Garbled() : SocketError(EBADMSG) {}
  };

  // Returns the events that the call waits for, or 0 if it is done.
  template <typename ProtocolError>
  short attempt(const auto& call) {
    const std::scoped_lock lock(mutex_);
    ERR_clear_error();
    wire_.error = 0;
    const int outcome = SSL_get_error(ssl_.get(), call());
    if (outcome == SSL_ERROR_NONE) return 0;
    if (outcome == SSL_ERROR_WANT_READ) return POLLIN;
    if (outcome == SSL_ERROR_WANT_WRITE) return POLLOUT;
    ERR_clear_error();
    if (wire_.error != 0) throw SocketError(wire_.error);
    throw ProtocolError();
  }

  // Small pieces share a record, and so a system call.
  iovec next_record(std::span<const iovec> pieces) {
    if (pieces[0].iov_len >= kRecordBytes) return {pieces[0].iov_base, kRecordBytes};
    size_t size = 0;
    for (const iovec& piece : pieces) {
      const size_t count = std::min(piece.iov_len, kRecordBytes - size);
      std::memcpy(record_.data() + size, piece.iov_base, count);
      size += count;
      if (size == kRecordBytes) break;
    }
    return {record_.data(), size};
  }

  static std::span<iovec> after(std::span<iovec> pieces, size_t bytes) {
    for (; !pieces.empty() && pieces[0].iov_len <= bytes; pieces = pieces.subspan(1)) {
      bytes -= pieces[0].iov_len;
    }
    if (!pieces.empty()) {
      pieces[0] = {static_cast<std::byte*>(pieces[0].iov_base) + bytes, pieces[0].iov_len - bytes};
    }
    return pieces;
  }

  std::shared_ptr<Credentials::State> shared_;
  std::array<std::byte, kRecordBytes> record_;  // The writing thread's.
  std::mutex mutex_;                            // Guards the two below.
  Wire wire_;
  Owned<SSL, SSL_free> ssl_;
};

Stream::Stream() = default;
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

Stream::Stream(Socket socket, const Credentials& credentials)
    : socket_(std::move(socket)), tls_(std::make_unique<Tls>(socket_.descriptor(), credentials)) {}

Stream Stream::connect(Socket socket, const Credentials& credentials, Timeout& timeout) {
  Stream stream(std::move(socket), credentials);
  stream.tls_->speak_first();
  while (const short events = stream.prove()) stream.socket_.await(events, timeout);
  return stream;
}

short Stream::prove() { return tls_->prove(); }

// OpenSSL does not read ahead unless it is told to, so it holds nothing of what follows.
void Stream::stop_encrypting() { tls_.reset(); }

size_t Stream::read_some(std::span<std::byte> bytes) {
  return tls_ ? tls_->read(bytes) : receive_some(socket_.descriptor(), bytes);
}

size_t Stream::write_some(std::span<iovec> pieces) {
  return tls_ ? tls_->write(pieces) : send_some(socket_.descriptor(), pieces);
}

void Stream::read(std::span<std::byte> bytes, Timeout& timeout) {
  while (!bytes.empty()) {
    const size_t count = read_some(bytes);
    if (count == 0) socket_.await(POLLIN, timeout);
    bytes = bytes.subspan(count);
  }
}

void Stream::write(std::span<const std::byte> bytes, Timeout& timeout) {
  while (!bytes.empty()) {
    iovec piece{const_cast<std::byte*>(bytes.data()), bytes.size()};
    const size_t count = write_some({&piece, 1});
    if (count == 0) socket_.await(POLLOUT, timeout);
    bytes = bytes.subspan(count);
  }
}

}  // namespace drypod::transport::tcp
