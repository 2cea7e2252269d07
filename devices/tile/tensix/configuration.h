#pragma once

#include <array>
#include <cstdint>

#include "drypod/devices/tile/tensix/formats.h"

namespace drypod::tile::tensix {

enum Architecture : uint8_t { kWormhole, kBlackhole };

// A setting in the configuration registers, on each architecture.
struct Field {
  struct Place {
    uint8_t word;
    uint8_t lowest;
    uint8_t bits;
  };

  constexpr Field(Place wormhole, Place blackhole) : places{wormhole, blackhole} {}
  constexpr Field(uint8_t wormhole, uint8_t blackhole, uint8_t lowest, uint8_t bits)
      : Field({wormhole, lowest, bits}, {blackhole, lowest, bits}) {}

  std::array<Place, 2> places;
};

// The registers that the three threads share.
namespace shared {

inline constexpr Field kSourceAOverride{0, 0, 0, 5};  // a format, and whether it applies
inline constexpr Field kSourceBOverride{0, 0, 5, 5};
inline constexpr Field kDstOverride{0, 0, 10, 5};
inline constexpr Field kUnsignedSources{1, 1, 15, 2};
inline constexpr Field kSourceAFormat{1, 1, 17, 4};
inline constexpr Field kSourceBFormat{1, 1, 21, 4};
inline constexpr Field kDstFormat{1, 1, 25, 4};
inline constexpr Field kWideDst{1, 1, 29, 1};
inline constexpr Field kWideVectors{1, 1, 30, 1};
inline constexpr Field kIntegerMath{1, 1, 31, 1};
inline constexpr Field kKeepsSubnormals{2, 2, 0, 1};
inline constexpr Field kRelu{2, 2, 2, 2};
inline constexpr Field kReluThreshold{2, 2, 6, 16};
inline constexpr Field kDstBase{6, 6, 0, 16};
inline constexpr Field kRandomSeed{164, 186, 0, 32};
inline constexpr Field kScratch{209, 209, 0, 32};
inline constexpr Field kClearsAbsoluteRows{220, 220, 3, 1};

// Two words further on are those of the packer's output, or of the second unpacker.
inline constexpr Field kPackYStride{{8, 12, 12}, {12, 16, 16}};
inline constexpr Field kPackZStride{{9, 0, 12}, {13, 0, 16}};
inline constexpr Field kPackWStride{{9, 12, 16}, {13, 16, 16}};
inline constexpr Field kUnpackYStride{{44, 12, 12}, {56, 16, 16}};
inline constexpr Field kUnpackZStride{{45, 0, 12}, {57, 0, 16}};
inline constexpr Field kUnpackWStride{{45, 12, 16}, {57, 16, 16}};

inline constexpr Field kPackReadsWide{14, 18, 0, 1};
inline constexpr Field kPackReadsUnsigned{14, 18, 1, 1};
inline constexpr Field kPackReadsRaw{14, 18, 2, 1};
inline constexpr Field kPackRoundsToTf32{14, 18, 3, 1};
inline constexpr Field kMasksByFace{15, 19, 8, 1};
inline constexpr Field kRowMasks{16, 20, 0, 32};  // four words
inline constexpr Field kEdgeMask{20, 24, 0, 16};  // four words
inline constexpr Field kMasksToLeast{20, 24, 16, 1};
inline constexpr Field kRowMaskChoice{20, 24, 17, 8};
inline constexpr Field kRowsInFace{24, 28, 8, 8};
inline constexpr Field kPackRow{152, 180, 0, 12};  // a word for each packer

// Of the first packer.
inline constexpr Field kExponentSection{56, 68, 16, 16};
inline constexpr Field kPackAddress{57, 69, 0, 32};
inline constexpr Field kPackOutputFormat{58, 70, 4, 4};
inline constexpr Field kPackInputFormat{58, 70, 8, 4};
inline constexpr Field kPackSkipsHeader{58, 70, 15, 1};
inline constexpr Field kPackAccumulates{{59, 21, 1}, {71, 19, 1}};
inline constexpr Field kPacksE4M3{{59, 0, 0}, {71, 23, 1}};

inline constexpr Field kAddsUnpackCounters{41, 50, 8, 1};
inline constexpr Field kForcedExponentA{41, 50, 0, 8};
inline constexpr Field kForcedExponentB{49, 62, 0, 8};
// Of the first unpacker. Those of addresses have a word or a half for each context.
inline constexpr Field kUnpackInputFormat{52, 64, 0, 4};
inline constexpr Field kTileWidth{52, 64, 16, 16};
inline constexpr Field kTileHeight{53, 65, 0, 8};
inline constexpr Field kTileDepth{53, 65, 16, 8};
inline constexpr Field kUnpacksE4M3{{59, 0, 0}, {71, 22, 1}};
inline constexpr Field kUnpackOutputFormat{60, 72, 0, 4};
inline constexpr Field kUnpackTransposes{60, 72, 8, 1};
inline constexpr Field kUnpackTilizes{60, 72, 9, 1};
inline constexpr Field kUnpacksToDst{60, 72, 11, 1};
inline constexpr Field kUpsampling{60, 72, 12, 2};
inline constexpr Field kRowPitch{60, 72, 16, 12};
inline constexpr Field kContextsToDst{61, 73, 4, 4};
inline constexpr Field kForcesExponent{61, 73, 8, 1};
inline constexpr Field kUnpackAddress{64, 76, 0, 32};
inline constexpr Field kContextTargets{72, 84, 0, 32};
inline constexpr Field kContextWidths{74, 86, 0, 32};
inline constexpr Field kUnpackOffset{80, 92, 0, 16};

}  // namespace shared

// The registers of 16 bits that each thread has to itself.
namespace own {

inline constexpr Field kBank{0, 0, 0, 1};  // of the shared ones
inline constexpr Field kDstOffset{1, 1, 0, 12};
inline constexpr Field kUsesUpperModes{{2, 0, 1}, {2, 0, 0}};
inline constexpr Field kIgnoresFormatOfA{2, 2, 0, 1};  // only on Blackhole
inline constexpr Field kIgnoresFormatOfB{3, 3, 0, 1};
inline constexpr Field kKeepsSources{5, 7, 0, 2};
inline constexpr Field kFirstPhase{6, 11, 0, 2};
// Each address mode has a word of these. Wormhole leaves a word between those for the sources.
inline constexpr Field kSourceSteps{7, 12, 0, 16};
inline constexpr Field kDstSteps{23, 28, 0, 16};
inline constexpr Field kPackSteps{31, 37, 0, 16};
inline constexpr Field kModeSteps{{48, 0, 5}, {47, 0, 0}};
inline constexpr Field kUnpackContexts{39, 41, 0, 16};

}  // namespace own

// A file of configuration registers.
class Configuration {
 public:
  static constexpr uint32_t kWords = 256;

  explicit Configuration(Architecture architecture) : architecture_(architecture) {}

  uint32_t word(uint32_t index) const { return words_[index % kWords]; }
  void set_word(uint32_t index, uint32_t value) { words_[index % kWords] = value; }

  // `further` counts words.
  uint32_t get(Field field, uint32_t further = 0) const {
    const Field::Place place = field.places[architecture_];
    return bits_of(word(place.word + further), place.lowest, place.bits);
  }
  bool has(Field field, uint32_t further = 0) const { return get(field, further) != 0; }
  DataFormat format(Field field, uint32_t further = 0) const {
    return static_cast<DataFormat>(get(field, further));
  }
  DataFormat format(Field field, Field override) const {
    return get(override) < 16 ? format(field) : static_cast<DataFormat>(get(override) % 16);
  }

 private:
  Architecture architecture_;
  std::array<uint32_t, kWords> words_{};
};

}  // namespace drypod::tile::tensix
