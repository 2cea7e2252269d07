add_compile_options(${DRYPOD_RUNTIME_FLAGS})

find_package(Boost 1.81 CONFIG REQUIRED)

# This folder's own files are the public API. The entry points are built on the sub-folders, and
# those are built on the rest, which describes work.
set(entry_points client.cc client.h cluster.cc cluster.h command_buffer.cc command_buffer.h)
list(TRANSFORM entry_points PREPEND scheduler/)
file(GLOB work_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.cc *.h)
list(REMOVE_ITEM work_files ${entry_points})

drypod_module(scheduler NAME scheduler/work USES devices/interface FILES ${work_files})
drypod_module(scheduler/runtime USES devices scheduler/work transport/common)
drypod_module(scheduler/wire USES scheduler/work transport/common)
drypod_module(scheduler/debugger USES devices/history scheduler/wire)
drypod_module(scheduler/worker USES scheduler/debugger scheduler/runtime)
drypod_module(scheduler/coordinator USES scheduler/runtime scheduler/wire)
drypod_module(scheduler USES scheduler/coordinator scheduler/worker FILES ${entry_points})
drypod_module(scheduler/plan USES core/program scheduler LINKS Boost::headers)
drypod_module(scheduler/profile USES scheduler)

# All of the C++ API.
add_library(drypod INTERFACE)
target_link_libraries(drypod
                      INTERFACE drypod_scheduler_plan drypod_scheduler_profile drypod_transport)
target_compile_features(drypod INTERFACE cxx_std_20)
