"""The few places in ttnn's headers that only Tenstorrent's GCC takes, put in standard C++.

The compiler reads an edited copy of each such header in its place. No edit moves a line.
"""

import pathlib
import re
from collections.abc import Iterator

_VECTOR = "tt_metal/hw/ckernels/*/metal/llk_api/llk_sfpu"
_NORM = "ttnn/cpp/ttnn/operations/normalization/layernorm/device/kernels/dataflow"

# By the files' pattern: a regular expression, and what replaces it.
_EDITS = {
    # A template is passed by its bare name.
    "tt_metal/hw/inc/api/compute/[gl]c[dm].h": [(r"(calculate_sfpu_(gcd|lcm)),", r"\1<>,")],
    # A lambda has an attribute before its parameters.
    f"{_VECTOR}/ckernel_sfpu_polygamma.h": [(r"\[\] __attribute__\(\(\w+\)\)", "[]")],
    # Statements of SFPI are recorded and replayed. Here they become a function, which is called.
    f"{_VECTOR}/ckernel_sfpu_mac.h": [
        (
            r"(constexpr sfpi::DataLayout dst_fmt)",
            r"} template <bool is_fp32_dest_acc_en> inline void mac_of_row() { \1",
        ),
        (r"lltt::record<.*;", ""),
        (r"lltt::replay\(.*;", "mac_of_row<is_fp32_dest_acc_en>();"),
    ],
    # An array may have no elements.
    f"{_NORM}/layernorm_dataflow_utils.h": [(r"(RemoteNocCoord\[N)\]", r"\1 + (N == 0)]")],
}


def edited_headers(ttnn: pathlib.Path) -> Iterator[tuple[pathlib.Path, str]]:
    """Each header that needs it, with its new text."""
    for pattern, edits in _EDITS.items():
        for path in sorted(ttnn.glob(pattern)):
            text = path.read_text(encoding="utf-8")
            for expression, replacement in edits:
                text = re.sub(expression, replacement, text)
            yield path, text
