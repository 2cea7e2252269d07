#pragma once

// The C interface of libdrypod, for the `drypod` program and the Python package. It is private to
// them. A function that returns a status gives 0, or else an exit status and a message in `*text`.
// Every `*text` is to be freed with `drypod_free`.

#include <cstddef>
#include <cstdint>

#define DRYPOD_API extern "C" __attribute__((visibility("default")))

struct DrypodModule;
struct DrypodSession;

DRYPOD_API int drypod_main(int argc, const char* const* argv);

// Takes the options of `drypod run`, and gives the pod's devices as JSON. On a rank of `mpirun`
// other than the first, unless the job is multi-controller, it hosts chips until the job ends, and
// then gives no session.
DRYPOD_API int drypod_open(int count, const char* const* options, DrypodSession** session,
                           char** text);
// Gives the devices of a pod without starting it.
DRYPOD_API int drypod_describe(int count, const char* const* options, char** text);

// See launcher/job/relay.h.
DRYPOD_API void drypod_relay(DrypodSession* session, int peer, int socket);

// From now on, the process is ended if it keeps running after its job has failed.
DRYPOD_API void drypod_guard_exit(DrypodSession* session);
// Gives the findings so far as JSON, and clears them.
DRYPOD_API int drypod_take_findings(DrypodSession* session, char** text);
// launcher/job/controller.h explains these.
DRYPOD_API int drypod_hand_over(DrypodSession* session, char** text);
DRYPOD_API int drypod_take_over(DrypodSession* session, const char* handover, char** text);
DRYPOD_API void drypod_interrupt(DrypodSession* session);

// launcher/job/verdicts.h explains these.
DRYPOD_API int drypod_verify(const char* compilation, char** text);
DRYPOD_API int drypod_admit(DrypodSession* session, const char* report, char** text);

DRYPOD_API int drypod_write_file(const char* path, const char* contents, char** text);

// core/cache/cache.h explains these. `drypod_has_cache` gives "1" or "". An entry is null if there
// is none, and is freed as a text is.
DRYPOD_API int drypod_has_cache(char** text);
DRYPOD_API int drypod_find_in_cache(const char* key, char** entry, size_t* size, char** text);
DRYPOD_API int drypod_store_in_cache(const char* key, const char* entry, size_t size, char** text);

// Gives the text of a source that is no file, for findings to quote.
DRYPOD_API void drypod_add_source(const char* name, const char* source);

// Gives the findings of a JSON report as they are printed.
DRYPOD_API int drypod_render(const char* report, char** text);

// Ends the job and frees the session. Returns the process's exit status, given the script's.
DRYPOD_API int drypod_close(DrypodSession* session, int script_status);
DRYPOD_API void drypod_free(char* text);

// Starts a profile, and gives its number. A negative setting leaves the job's own.
DRYPOD_API int drypod_open_profile(DrypodSession* session, const char* directory, int level,
                                   int throttle, int power_levels, int thermal, char** text);
// Ends a profile, and gives its prediction as JSON.
DRYPOD_API int drypod_close_profile(DrypodSession* session, int number, const char* host_file,
                                    char** text);

DRYPOD_API int drypod_is_profiling(DrypodSession* session);
// Takes a drypod.proto.Module as JSON. launcher/job/modules.h explains the rest.
DRYPOD_API int drypod_plan_module(DrypodSession* session, const char* message,
                                  DrypodModule** module, char** text);
DRYPOD_API void drypod_launch_module(DrypodSession* session, DrypodModule* module);
DRYPOD_API int drypod_predict_module(DrypodSession* session, DrypodModule* module, char** text);
DRYPOD_API void drypod_free_module(DrypodModule* module);

// launcher/frontends/ttnn/simulator.h explains these. `callers` is a drypod.proto.Site as JSON. If
// an op has failed, its status is 1 for a fault, and `*text` has the report.
DRYPOD_API int drypod_connect_ttnn(DrypodSession* session, char** text);
DRYPOD_API int drypod_begin_ttnn_operation(const char* name, const char* callers, char** text);
DRYPOD_API int drypod_use_ttnn_trace(const char* action, int number, char** text);
DRYPOD_API int drypod_finish_ttnn_operation(char** text);

// These exist if the library was built with XLA's headers. launcher/frontends/xla/handler.h
// explains them.
struct DrypodXlaTarget {
  void* instantiate;
  void* execute;
  void* dot;
  void* state_id;
  const void* state_info;
  int job;
};
DRYPOD_API DrypodXlaTarget drypod_connect_xla(DrypodSession* session);
DRYPOD_API void drypod_begin_executable(int32_t device_set);
