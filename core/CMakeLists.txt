find_package(Protobuf REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/core)

set(schemas chip finding kernel wire)
list(TRANSFORM schemas REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/proto/\\0.proto"
     OUTPUT_VARIABLE schema_files)
list(TRANSFORM schemas REPLACE ".+" "${generated}/core/proto/\\0.pb.cc" OUTPUT_VARIABLE schema_sources)
list(TRANSFORM schemas REPLACE ".+" "${generated}/core/proto/\\0.pb.h" OUTPUT_VARIABLE schema_headers)
add_custom_command(
  OUTPUT ${schema_sources} ${schema_headers}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated} ${schema_files}
  DEPENDS ${schema_files})

# The chip files are built in, as a list of string literals.
set(chip_literals "")
foreach(chip v4 v5e v5p v6e 7x)
  file(READ chips/${chip}.txtpb text)
  string(APPEND chip_literals "R\"chip(${text})chip\",\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS chips/${chip}.txtpb)
endforeach()
file(CONFIGURE OUTPUT ${generated}/core/chip_files.inc CONTENT "${chip_literals}" @ONLY)

drypod_layer(
  core
  SOURCES chip_spec.cc
          element_type.cc
          finding.cc
          payload.cc
          pod.cc
          proto/convert.cc
          region.cc
          report.cc
          ${schema_sources})
target_include_directories(drypod_core SYSTEM PUBLIC ${generated})
target_link_libraries(drypod_core PUBLIC protobuf::libprotobuf)
