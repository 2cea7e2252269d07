"""Each fault is found at its lines, under each schedule tried, and its repair draws nothing.

In these kernels, a line that ends in `// fix` is left out to make the fault, one that ends in
`// bug` is left out to repair it, and the finding must name just those that end in `// here` or
`// bug here`.
"""

import numpy as np
import pytest
from tile_kit import buffer, kernel, random, run, tiled

HEAD = """#include "api/compute/common.h"
#define START init_sfpu(0, 16)
#else
#define START
#define WORD(address) reinterpret_cast<volatile uint32_t*>(address)
#define X InterleavedAddrGen<true>{get_common_arg_val<uint32_t>(0), 2048}
#define Y InterleavedAddrGen<true>{get_common_arg_val<uint32_t>(1), 2048}
#define AT(x, address) get_noc_addr(18 + x, 18, address)
#endif
"""
FILL = """
for (int i = 0; i < 4; ++i) {
  cb_reserve_back(0, 1);
  noc_async_read_page(i, X, get_write_ptr(0));
  noc_async_read_barrier();
  cb_push_back(0, 1);
}"""
WAIT_FOR_FLAG = "noc_semaphore_wait(WORD(get_semaphore(0)), 1);"

# The kind, a part of the message, and the kernels by processor and core.
CASES = {
    "push before the read barrier": ("race", "NoC read", {
        "reader 0": """
            cb_reserve_back(0, 1);
            noc_async_read_page(0, X, get_write_ptr(0));  // here
            noc_async_read_barrier();  // fix
            cb_push_back(0, 1);
            noc_async_read_barrier();""",
        "writer 0": """
            cb_wait_front(0, 1);
            noc_async_write_page(0, Y, get_read_ptr(0));  // here
            noc_async_write_barrier();""",
    }),
    "source reused before the flush": ("race", "source of a NoC write", {
        "writer 0": """
            *WORD(get_write_ptr(0)) = 7;
            noc_async_write_page(0, Y, get_write_ptr(0));  // here
            noc_async_writes_flushed();  // fix
            *WORD(get_write_ptr(0)) = 1;  // here
            noc_async_write_barrier();""",
    }),
    "a posted write flushed as another": ("race", "source of a NoC write", {
        "writer 0": """
            const uint32_t own = get_write_ptr(0);
            noc_async_write_one_packet<true, true>(own, AT(1, own), 64);  // here
            noc_async_write_barrier();
            noc_async_posted_writes_flushed();  // fix
            *WORD(own) = 1;  // here
            noc_async_full_barrier();""",
    }),
    "a write flushed as a posted one": ("race", "source of a NoC write", {
        "writer 0": """
            const uint32_t own = get_write_ptr(0);
            noc_async_write(own, AT(1, own), 64);  // here
            noc_async_posted_writes_flushed();
            noc_async_writes_flushed();  // fix
            *WORD(own) = 1;  // here
            noc_async_write_barrier();""",
    }),
    "pop before the flush": ("race", "NoC", {
        "reader 0": FILL.replace("get_write_ptr(0));", "get_write_ptr(0));  // here"),
        "writer 0": """
            for (int i = 0; i < 4; ++i) {
              cb_wait_front(0, 1);
              noc_async_write_page(i, Y, get_read_ptr(0));  // here
              noc_async_writes_flushed();  // fix
              cb_pop_front(0, 1);
            }
            noc_async_write_barrier();""",
    }),
    "flag on another route": ("race", "target of a NoC write", {
        "writer 0": """
            noc_async_write(get_write_ptr(0), AT(1, get_write_ptr(0)), 2048);  // here
            noc_async_writes_flushed();
            noc_async_write_barrier();  // fix
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1, 1 - noc_index);
            noc_async_atomic_barrier(1 - noc_index);""",
        "reader 1": WAIT_FOR_FLAG + """
            *WORD(get_write_ptr(16)) = *WORD(get_write_ptr(0));  // here""",
    }),
    "wait for too few increments": ("race", "target of a NoC write", {
        "writer 0": """
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1);
            noc_async_write(get_write_ptr(0), AT(1, get_write_ptr(0)), 2048);  // here
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1);
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1);
            noc_async_full_barrier();""",
        "reader 1": """
            noc_semaphore_wait_min(WORD(get_semaphore(0)), 1);
            noc_semaphore_wait_min(WORD(get_semaphore(0)), 2);  // fix
            *WORD(get_write_ptr(16)) = *WORD(get_write_ptr(0));  // here""",
    }),
    "a wait that a much later increment could end": ("race", "target of a NoC write", {
        "writer 0": """
            noc_async_write(get_write_ptr(0), AT(1, get_write_ptr(0)), 2048);  // here
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1);
            noc_async_full_barrier();""",
        "reader 0": """
            for (volatile int i = 0; i < 200000; i = i + 1) {}  // bug
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1);  // bug
            noc_async_full_barrier();""",
        "reader 1": """
            noc_semaphore_wait_min(WORD(get_semaphore(0)), 1);
            *WORD(get_write_ptr(16)) = *WORD(get_write_ptr(0));  // here""",
    }),
    "a branch on what nothing wrote": ("uninitialized-read", "nothing wrote decides", {
        "reader 0": """
            *WORD(get_write_ptr(0)) = 7;  // fix
            if (*WORD(get_write_ptr(0)) > 3) *WORD(get_write_ptr(16)) = 1;  // here""",
    }),
    "unpack without a wait": ("race", "NoC read", {
        "reader 0": """
            noc_async_read_page(0, X, get_write_ptr(0));  // here
            noc_async_read_barrier();
            cb_push_back(0, 1);""",
        "compute 0": """
            cb_wait_front(0, 1);  // fix
            acquire_dst();
            copy_tile(0, 0, 0);  // here
            release_dst();""",
    }),
    "unpack what pack has not finished": ("race", "nothing to order them", {
        "compute 0": """
            acquire_dst();
            pack_tile(0, 16);  // here
            release_dst();
            cb_push_back(16, 1);
            cb_wait_front(16, 1);  // fix
            acquire_dst();
            copy_tile(16, 0, 0);  // here
            release_dst();""",
    }),
    "two writers of one page": ("race", "NoC write", {
        "writer 0": """
            *WORD(get_write_ptr(0)) = 7;
            noc_async_write_page(0, Y, get_write_ptr(0));  // here
            noc_async_write_barrier();
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1);
            noc_async_atomic_barrier();""",
        "writer 1": WAIT_FOR_FLAG + """  // fix
            *WORD(get_write_ptr(0)) = 7;
            noc_async_write_page(0, Y, get_write_ptr(0));  // here
            noc_async_write_barrier();""",
    }),
    "two consumers": ("circular-buffer", "two consumers", {
        "reader 0": "cb_push_back(0, 2);",
        "writer 0": "cb_wait_front(0, 1); cb_pop_front(0, 1);  // bug here",
        "compute 0": "cb_wait_front(0, 1);\ncb_pop_front(0, 1);  // here",
    }),
    "wait for more than it holds": ("circular-buffer", "more pages than", {
        "reader 0": "cb_push_back(0, 2);",
        "writer 0": "cb_wait_front(0, 2);\ncb_wait_front(0, 3);  // bug here",
    }),
    "pop past the pushes": ("circular-buffer", "more is popped", {
        "reader 0": "cb_push_back(0, 1);",
        "writer 0": "cb_wait_front(0, 1);\ncb_pop_front(0, 1);\ncb_pop_front(0, 1);  // bug here",
    }),
    "read into the end": ("circular-buffer", "write runs past the end", {
        "reader 0": """
            noc_async_read_page(0, X, get_write_ptr(0) + 2048);
            noc_async_read_barrier();
            noc_async_read_page(0, X, get_write_ptr(0) + 2080);  // bug here
            noc_async_read_barrier();""",
    }),
    "pack past the end": ("circular-buffer", "write runs past the end", {
        "compute 0": """
            acquire_dst();
            pack_tile<true>(0, 0, 1);
            pack_tile<true>(0, 0, 3);  // bug here
            release_dst();""",
    }),
    "step across the end": ("circular-buffer", "across the end", {
        "reader 0": """
            cb_push_back(0, 1);
            cb_reserve_back(0, 2);
            cb_push_back(0, 2);  // bug here""",
        "writer 0": "cb_wait_front(0, 1);\ncb_pop_front(0, 1);",
    }),
    "reset erases an increment": ("race", "erase a remote increment", {
        "reader 0": """
            noc_semaphore_set(WORD(get_semaphore(1)), 0);  // fix
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1);
            noc_semaphore_set(WORD(get_semaphore(1)), 0);  // bug here
            noc_async_atomic_barrier();""",
        "reader 1": WAIT_FOR_FLAG + """
            noc_semaphore_inc(AT(0, get_semaphore(1)), 1);  // here
            noc_async_atomic_barrier();""",
    }),
    "wrong multicast count": ("deadlock", "count of receivers", {
        "reader 0": """
            const uint64_t all = get_noc_multicast_addr(18, 18, 19, 18, get_write_ptr(16));
            noc_async_write_multicast_loopback_src(get_write_ptr(0), all, 64, 2);
            noc_async_write_multicast(get_write_ptr(0), all, 64, 2);  // bug here
            noc_async_write_barrier();""",
    }),
    "misaligned DRAM read": ("misaligned", "DRAM read", {
        "reader 0": """
            noc_async_read(X.get_noc_addr(0, 16), get_write_ptr(0) + 48, 16);
            noc_async_read(X.get_noc_addr(0, 16), get_write_ptr(0), 16);  // bug here
            noc_async_read_barrier();""",
    }),
    "exit with a read in flight": ("semaphore-leak", "read in flight", {
        "reader 0": """
            noc_async_read_page(0, X, get_write_ptr(0));  // here
            noc_async_read_barrier();  // fix""",
    }),
    "exit with a write in flight": ("semaphore-leak", "write in flight", {
        "writer 0": """
            *WORD(get_write_ptr(0)) = 7;
            noc_async_write_page(0, Y, get_write_ptr(0));  // here
            noc_async_write_barrier();  // fix""",
    }),
    "Dst overflow": ("out-of-bounds", "Dst overflows", {
        "compute 0": """
            acquire_dst();
            copy_tile(0, 0, 7);
            copy_tile(0, 0, 8);  // bug here
            release_dst();""",
    }),
    "pack without waiting for Dst": ("race", "pack reads Dst", {
        "compute 0": """
            tile_regs_acquire();
            tile_regs_commit();
            tile_regs_wait();  // fix
            pack_tile(0, 16);  // here
            tile_regs_release();""",
    }),
    "page past the tensor": ("out-of-bounds", "past the end of 'x'", {
        "reader 0": "noc_async_read_page(4, X, get_write_ptr(0));  // bug here",
    }),
    "no such core": ("bad-device", "names no core", {
        "reader 0": "noc_semaphore_inc(get_noc_addr(1, 0, get_semaphore(0)), 1);  // bug here",
    }),
    "wild store": ("out-of-bounds", "pointer leads outside", {
        "reader 0": "*WORD(0x7FFFFFF0) = 1;  // bug here",
    }),
    "wild memset": ("out-of-bounds", "pointer leads outside", {
        "reader 0": "__builtin_memset((void*)get_write_ptr(0), 0, 1 << 30);  // bug here",
    }),
    "wild jump": ("out-of-bounds", "pointer leads outside", {
        "reader 0": "reinterpret_cast<void (*)()>(get_write_ptr(0))();  // bug here",
    }),
    "illegal instruction": ("illegal-instruction", "illegal instruction", {
        "reader 0": 'asm volatile("csrr a0, mcycle" ::: "a0");  // bug here',
    }),
    "missing push": ("deadlock", "waits forever", {
        "reader 0": "cb_push_back(0, 1);  // fix",
        "writer 0": "cb_wait_front(0, 1);  // here",
    }),
    "bare spin": ("deadlock", "waits forever", {
        "reader 0": """
            noc_semaphore_inc(AT(1, get_write_ptr(0)), 1);  // fix
            noc_async_atomic_barrier();""",
        "reader 1": """
            uint32_t laps = 0;
            while (*WORD(get_write_ptr(0)) == 0) ++laps;  // here
            *WORD(get_write_ptr(16)) = laps;""",
    }),
    "endless loop": ("deadlock", "waits forever", {"reader 0": "for (;;) {}  // bug here"}),
}  # fmt: skip


def run_kernels(kernels, *options, more=""):
    """On two cores, which have circular buffers 0 and 16 of two tiles."""
    text = 'core_ranges: "0..1, 0" semaphores { id: 0 } semaphores { id: 1 }\n' + more
    text += buffer(0, "x") + buffer(16, "x")
    for name, body in kernels.items():
        config, core = name.split()
        source = (
            f"#ifdef COMPILE_FOR_TRISC\n{HEAD}void kernel_main() {{ START;\n#line 1\n{body}\n}}"
        )
        text += kernel(
            config,
            name=name,
            source=source,
            core_ranges=f"{core}, 0",
            common_runtime_args="x.address, y.address",
        )
    x = tiled(random(4, 32, 32))
    return run(text, {"x": x}, {"y": x}, *options)


def without(kernels, *marks):
    return {
        name: "\n".join("" if line.endswith(marks) else line for line in body.split("\n"))
        for name, body in kernels.items()
    }


@pytest.mark.parametrize("case", CASES)
def test_fault(case):
    kind, message, kernels = CASES[case]
    marked = {
        (f"<{name}>", number)
        for name, body in kernels.items()
        for number, line in enumerate(body.split("\n"), 1)
        if line.endswith(" here")
    }
    for options in [(), ("--seed", "1")]:
        error = run_kernels(without(kernels, "// fix"), *options).error(kind)
        assert message in error["message"]
        assert {(s["stack"][0]["file"], s["stack"][0]["line"]) for s in error["sites"]} == marked
        run_kernels(without(kernels, "// bug", "// bug here"), *options).clean()


@pytest.mark.parametrize(
    "call",
    [
        "noc_async_read_one_packet(far, own, {})",
        "noc_async_write<4096>(own, far, {})",
        "noc_async_read_one_packet_set_state(far, {});"
        "noc_async_read_one_packet_with_state(own, own)",
    ],
)
def test_one_packet_has_a_limit(call):
    def run_with(size):
        start = "const uint32_t own = get_write_ptr(1); const uint64_t far = AT(1, own);"
        body = f"{start} {call.format(size)}; noc_async_full_barrier();"
        return run_kernels({"reader 0": body}, more=buffer(1, "x", pages=8))

    run_with(8192).clean()
    assert "a packet's 8192 bytes" in run_with(8208).error("out-of-bounds")["message"]


@pytest.mark.parametrize(("processor", "words"), [("reader", 1024), ("compute", 512)])
def test_a_stack_is_no_larger_than_its_processors_memory(processor, words):
    def fill(count):
        body = f"volatile uint32_t table[{count}]; for (auto& word : table) word = 1;"
        return run_kernels({f"{processor} 0": body})

    fill(words - 32).clean()
    assert "stack overflows" in fill(words + 1).error("memory-exhausted")["message"]


def test_a_kernel_in_the_programs_text_is_quoted_unless_two_have_its_name():
    def report(*waits):
        text = 'core_ranges: "0..1, 0"' + buffer(0, "Float32")
        for core, wait in enumerate(waits):
            source = f"void kernel_main() {{\n{wait}\n}}"
            text += kernel("reader", source=source, core_ranges=f"{core}, 0")
        ending = run(text, {}, {"y": tiled(random(32, 32))})
        ending.error("deadlock")
        return ending.stderr

    assert "2 | cb_wait_front(0, 1);" in report("cb_wait_front(0, 1);")
    assert "cb_wait_front" not in report("cb_wait_front(0, 1);", "cb_wait_front(0, 2);")


@pytest.mark.parametrize("between", [32, 64])
def test_a_plain_read_overwrites_the_state(between):
    body = f"""
        const uint32_t own = get_write_ptr(0);
        noc_async_read_one_packet_set_state(AT(1, own), 64);
        noc_async_read(AT(1, own), own + 256, {between});
        noc_async_read_one_packet_with_state(own, own);
        noc_async_read_barrier();"""
    findings = run_kernels({"reader 0": body}).findings
    expected = [("broken-promise", "moves 32 bytes")] if between != 64 else []
    assert [(f["kind"], f["sites"][0]["action"][-14:]) for f in findings] == expected


IDIOMS = {
    "reserve without a push": {"reader 0": "cb_reserve_back(0, 2); cb_reserve_back(0, 2);"},
    "a constant that is never popped": {
        "reader 0": "cb_reserve_back(0, 1); *WORD(get_write_ptr(0)) = 1; cb_push_back(0, 1);",
        "compute 0": """
            for (int i = 0; i < 5; ++i) {
              cb_wait_front(0, 1); acquire_dst(); copy_tile(0, 0, 0); release_dst();
            }""",
    },
    "two indices over one memory": {
        "compute 0": """
            cb_reserve_back(24, 1);
            acquire_dst(); pack_tile(0, 24); release_dst();
            cb_push_back(24, 1);
            cb_wait_front(24, 1);
            acquire_dst(); copy_tile(24, 0, 0); cb_pop_front(24, 1);
            cb_reserve_back(25, 1); pack_tile(0, 25); release_dst();
            cb_push_back(25, 1);""",
        "writer 0": """
            cb_wait_front(25, 1);
            noc_async_write_page(0, Y, get_read_ptr(25));
            noc_async_write_barrier();""",
    },
    "counts that do not divide the size": {
        "reader 0": """
            for (int i = 0; i < 6; ++i) {
              cb_reserve_back(24, 1 + i % 2);
              cb_push_back(24, 1 + i % 2);
            }""",
        "writer 0": "for (int i = 0; i < 3; ++i) { cb_wait_front(24, 3); cb_pop_front(24, 3); }",
    },
    "a remote core fills a reserved window, data and then flag": {
        "writer 0": """
            *WORD(get_write_ptr(0)) = 7;
            noc_async_write(get_write_ptr(0), AT(1, get_write_ptr(0)), 2048);
            noc_semaphore_inc(AT(1, get_semaphore(0)), 1);
            noc_async_full_barrier();""",
        "reader 1": f"cb_reserve_back(0, 1); {WAIT_FOR_FLAG} cb_push_back(0, 1);",
        "writer 1": """
            cb_wait_front(0, 1);
            noc_async_write_page(0, Y, get_write_ptr(0));
            noc_async_write_barrier();""",
    },
    "a count left on a semaphore": {
        "writer 0": "noc_semaphore_inc(AT(1, get_semaphore(0)), 3); noc_async_atomic_barrier();",
    },
    "a flag between the processors of a core": {
        "reader 0": "*WORD(get_write_ptr(16)) = 7; *WORD(get_write_ptr(0)) = 1;",
        "writer 0": """
            while (*WORD(get_write_ptr(0)) != 1) invalidate_l1_cache();
            *WORD(get_write_ptr(16)) += 1;""",
    },
    "a long loop that does end": {
        "reader 0": "for (volatile int i = 0; i < 100000; i = i + 1) {}",
    },
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_legal_idiom(idiom):
    shared = buffer(24, "x", 3, "aliases { index: 25 }")
    for options in [(), ("--seed", "1"), ("--seed", "2")]:
        run_kernels(IDIOMS[idiom], *options, more=shared).clean()


def test_without_checks_a_missing_barrier_gives_stale_data():
    reader = "noc_async_read_page(0, X, get_write_ptr(0));"
    rest = """
        *WORD(get_write_ptr(16)) = *WORD(get_write_ptr(0));
        noc_async_write_page(0, Y, get_write_ptr(16));
        noc_async_full_barrier();"""
    for barrier, is_stale in [("", True), ("noc_async_read_barrier();", False)]:
        y = run_kernels({"reader 0": reader + barrier + rest}, "--checks", "off").clean()["y"]
        assert np.all(y == 0) == is_stale


@pytest.mark.parametrize("hosts", ["1", "2"])
def test_a_race_between_chips(hosts):
    source = """#include "tt_metal/fabric/hw/inc/tt_fabric_api.h"
        void kernel_main() {
          int argument = 0;
          auto link = tt::tt_fabric::WorkerToFabricEdmSender::build_from_args(argument);
          auto* header = PacketHeaderPool::allocate_header();
          header->to_chip_unicast(1)->to_noc_unicast_write({get_noc_addr(get_write_ptr(1))}, 64);
          link.send_payload_without_header_non_blocking_from_address(get_write_ptr(0), 64);
          link.send_payload_blocking_from_address((uint32_t)header, sizeof *header);
          *reinterpret_cast<volatile uint32_t*>(get_write_ptr(1)) = 1;
        }"""
    text = buffer(0, "Int32") + buffer(1, "Int32") + kernel("writer", "", "1", source=source)
    race = run(text, {}, {"y": np.empty(1, "i4")}, "--hosts", hosts, pod="wormhole:2").error("race")
    assert {site["stack"][0]["line"] for site in race["sites"]} == {8, 9}
    assert {site["chip"] for site in race["sites"]} == {0, 1}


@pytest.mark.parametrize("hosts", ["1", "2"])
def test_a_deadlock_on_the_last_chip_keeps_its_hint(hosts):
    source = """void kernel_main() {
          if (get_arg_val<uint32_t>(0) == 1)
            noc_semaphore_wait(reinterpret_cast<volatile uint32_t*>(get_semaphore(0)), 1);
        }"""
    text = "chips: 2 semaphores { id: 0 }" + kernel("reader", "", "chip", source=source)
    ending = run(text, {}, {"y": np.empty(1, "i4")}, "--hosts", hosts, pod="wormhole:2")
    deadlock = ending.error("deadlock")
    assert [site["chip"] for site in deadlock["sites"]] == [1]
    assert deadlock["hint"].startswith("a push, pop or signal is missing")
