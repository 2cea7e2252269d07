find_package(Boost 1.81 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
find_package(spdlog REQUIRED)

# Debian's library of spdlog needs a newer libstdc++ than manylinux allows.
if(DRYPOD_MANYLINUX)
  set(spdlog_form _header_only)
endif()
drypod_module(core/base LINKS spdlog::spdlog${spdlog_form})
target_link_libraries(drypod_core_base PUBLIC Boost::headers)
drypod_module(core/cache USES core/base LINKS OpenSSL::Crypto)
drypod_module(core/tensor USES core/base)
drypod_module(core/proto USES core/base)
drypod_module(core/findings USES core/proto core/tensor)
drypod_module(core/findings/html USES core/findings)
drypod_module(core/pod USES core/proto core/tensor)
drypod_module(core/kernel USES core/findings core/pod)
drypod_module(core/program USES core/kernel)

# We spell a generated header with drypod/, and protoc spells it as the schemas import each other.
set(generated ${PROJECT_BINARY_DIR}/generated/drypod)
file(MAKE_DIRECTORY ${generated})
file(GLOB schemas CONFIGURE_DEPENDS proto/*.proto)
foreach(schema ${schemas})
  cmake_path(GET schema STEM name)
  add_custom_command(
    OUTPUT ${generated}/core/proto/${name}.pb.cc ${generated}/core/proto/${name}.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated} ${schema}
    DEPENDS ${schema})
  target_sources(drypod_core_proto PRIVATE ${generated}/core/proto/${name}.pb.cc)
endforeach()
target_include_directories(drypod_core_proto SYSTEM PUBLIC
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/generated> $<BUILD_INTERFACE:${generated}>)
target_link_libraries(drypod_core_proto PUBLIC protobuf::libprotobuf)

# The chip files are built in, as a list of string literals.
set(chip_literals "")
file(GLOB chip_files CONFIGURE_DEPENDS chips/*.txtpb)
foreach(chip ${chip_files})
  file(READ ${chip} text)
  string(APPEND chip_literals "R\"chip(${text})chip\",\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${chip})
endforeach()
file(CONFIGURE OUTPUT chips/chip_files.inc CONTENT "${chip_literals}" @ONLY)
target_include_directories(drypod_core_pod PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/chips)
