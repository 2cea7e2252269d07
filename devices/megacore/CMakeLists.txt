# The folders hold:
#
# - mosaic/: the importer, which turns a module into plain data and upgrades it. Only it uses MLIR.
# - verifier/: what the TPU's own compiler would say: its rules, and a kernel's memory.
# - compiler/: the passes, and a lowering rule for each op. They make an Executable, with a program
#   for each kind of core.
# - chip/: what every kind of core shares: memory, semaphores, DMAs, probes, the run, and the
#   ChipState that outlives it.
# - interpreter/: the interpreter of TensorCores and subcores, the grid's pipeline and the matrix
#   units.
# - library/: the built-in kernels, which are written as Mosaic text.

# Debian's MLIR cannot be found through its CMake package without its tools, so name the libraries.
set(DRYPOD_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where the headers and libraries of MLIR 22 are")
set(mlir_libraries MLIRParser MLIRBytecodeReader MLIRAsmParser MLIRBytecodeOpInterface MLIRIR
                   MLIRSupport LLVMSupport LLVMDemangle)
list(TRANSFORM mlir_libraries REPLACE ".+" "${DRYPOD_LLVM_ROOT}/lib/lib\\0.a")
if(NOT EXISTS ${DRYPOD_LLVM_ROOT}/lib/libMLIRParser.a)
  message(FATAL_ERROR "MLIR 22 is not in ${DRYPOD_LLVM_ROOT}. On Debian, `./dev packages` installs "
                      "all that the build needs; elsewhere, set DRYPOD_LLVM_ROOT.")
endif()

drypod_module(devices/megacore/mosaic USES core/kernel LINKS ${mlir_libraries})
drypod_module(devices/megacore/verifier USES devices/megacore/mosaic)
drypod_module(devices/megacore/chip USES devices/checks devices/timing)
drypod_module(devices/megacore/interpreter USES devices/megacore/chip devices/megacore/mosaic)
drypod_module(devices/megacore/compiler USES devices/megacore/interpreter devices/megacore/verifier)
drypod_module(devices/megacore/library USES devices/interface)
drypod_module(devices/megacore USES devices/megacore/compiler devices/megacore/library)

target_include_directories(drypod_devices_megacore_mosaic SYSTEM PRIVATE ${DRYPOD_LLVM_ROOT}/include)
# The libraries are built without assertions or ASan's poisoning, and their headers must agree.
set_source_files_properties(mosaic/import.cc mosaic/parsed.cc PROPERTIES
  COMPILE_OPTIONS "-DNDEBUG;-fno-sanitize=address" SKIP_PRECOMPILE_HEADERS ON)

# mosaic/bytecode.cc embeds this program. Bad input may crash it, so it has no sanitizers.
add_executable(drypod_bytecode_reader mosaic/bytecode_reader/main.cc mosaic/parsed.cc)
target_include_directories(drypod_bytecode_reader SYSTEM PRIVATE ${DRYPOD_LLVM_ROOT}/include)
target_include_directories(drypod_bytecode_reader PRIVATE
  ${PROJECT_BINARY_DIR}/include/drypod_core_base
  ${PROJECT_BINARY_DIR}/include/drypod_devices_megacore_mosaic)
target_compile_options(drypod_bytecode_reader PRIVATE -DNDEBUG -fno-sanitize=all)
target_link_options(drypod_bytecode_reader PRIVATE -fno-sanitize=all -s LINKER:--gc-sections)
target_link_libraries(drypod_bytecode_reader PRIVATE ${mlir_libraries} Threads::Threads)
set(reader ${CMAKE_CURRENT_BINARY_DIR}/drypod_bytecode_reader)
set_target_properties(drypod_bytecode_reader PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY $<1:${CMAKE_CURRENT_BINARY_DIR}>)
add_dependencies(drypod_devices_megacore_mosaic drypod_bytecode_reader)
set_source_files_properties(mosaic/bytecode.cc PROPERTIES OBJECT_DEPENDS ${reader}
  COMPILE_DEFINITIONS DRYPOD_BYTECODE_READER="${reader}" SKIP_PRECOMPILE_HEADERS ON)

# Their plain loops over masks are vectorised only at this level.
set_source_files_properties(compiler/lower_layout.cc compiler/lower_matmul.cc
  compiler/lower_reductions.cc compiler/taint_rules.cc PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
