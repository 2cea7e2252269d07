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
drypod_module(devices/megacore/chip USES devices/checks devices/megacore/mosaic devices/timing)
drypod_module(devices/megacore/tensorcore USES devices/megacore/chip)
drypod_module(devices/megacore/compiler USES devices/megacore/tensorcore)
drypod_module(devices/megacore/library USES devices/interface)
drypod_module(devices/megacore USES devices/megacore/compiler devices/megacore/library)

target_include_directories(drypod_devices_megacore_mosaic SYSTEM PRIVATE ${DRYPOD_LLVM_ROOT}/include)
# The libraries are built without assertions or ASan's poisoning, and their headers must agree.
set_source_files_properties(mosaic/bytecode.cc mosaic/import.cc mosaic/parsed.cc PROPERTIES
  COMPILE_OPTIONS "-DNDEBUG;-fno-sanitize=address" SKIP_PRECOMPILE_HEADERS ON)

# Their plain loops over masks are vectorised only at this level.
set_source_files_properties(compiler/lower_matmul.cc compiler/taint_rules.cc PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
