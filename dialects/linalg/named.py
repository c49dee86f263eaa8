"""The named ops of `linalg`, as tables: what each computes, and how it indexes its operands."""

from dataclasses import dataclass

UNARY = (
    "abs", "ceil", "erf", "exp", "floor", "log", "negf", "reciprocal", "round", "rsqrt", "sqrt",
    "square", "tanh",
)  # fmt: skip
_BINARY = ("add", "div", "div_unsigned", "mul", "powf", "sub")
_EXTREMES = ("max_signed", "max_unsigned", "min_signed", "min_unsigned")

ARITIES = dict.fromkeys(UNARY, 1) | dict.fromkeys(_BINARY + _EXTREMES, 2) | {"select": 3}
"""The kinds of `linalg.elementwise`, and how many inputs each has."""

SPATIAL = "dhw"


@dataclass(frozen=True, slots=True)
class Named:
    formula: str
    """One of `ARITIES`, or `copy`, `fill`, `random`, `product`, `quantized` or `pool_...`."""
    inputs: int
    loops: str = ""
    """A letter for each loop, outermost first. Without any, the op is elementwise."""
    subscripts: tuple[str, ...] = ()
    """The loops that index each operand. A capital letter runs over a window, and `*` before `h`
    stands for `h * stride + H * dilation`."""
    is_strided: bool = False

    @property
    def windows(self) -> str:
        return "".join(letter for letter in SPATIAL if letter.upper() in self.loops)


def _product(loops: str, subscripts: str, is_quantized: bool = False) -> Named:
    left, right, output = subscripts.split(",")
    zero_points = ("", "") if is_quantized else ()
    formula = "quantized" if is_quantized else "product"
    return Named(formula, 2 + len(zero_points), loops, (left, right, *zero_points, output))


_PRODUCTS = {
    "dot": _product("k", "k,k,"),
    "matvec": _product("mk", "mk,k,m"),
    "vecmat": _product("nk", "k,kn,n"),
    "matmul": _product("mnk", "mk,kn,mn"),
    "batch_matvec": _product("bmk", "bmk,bk,bm"),
    "batch_vecmat": _product("bnk", "bk,bkn,bn"),
    "batch_matmul": _product("bmnk", "bmk,bkn,bmn"),
    "batch_reduce_matmul": _product("bmnk", "bmk,bkn,mn"),
    "mmt4d": _product("mnkxyz", "mkxz,nkyz,mnxy"),
    "batch_mmt4d": _product("bmnkxyz", "bmkxz,bnkyz,bmnxy"),
    "quantized_matmul": _product("mnk", "mk,kn,mn", is_quantized=True),
    "quantized_batch_matmul": _product("bmnk", "bmk,bkn,bmn", is_quantized=True),
    "contract": Named("product", 2),
}

_CONVOLUTIONS = (
    "conv_1d", "conv_1d_ncw_fcw", "conv_1d_nwc_wcf",
    "conv_2d", "conv_2d_nchw_fchw", "conv_2d_nchw_fchw_q", "conv_2d_ngchw_fgchw",
    "conv_2d_ngchw_gfchw", "conv_2d_ngchw_gfchw_q", "conv_2d_nhwc_fhwc", "conv_2d_nhwc_fhwc_q",
    "conv_2d_nhwc_hwcf", "conv_2d_nhwc_hwcf_q", "conv_2d_nhwgc_gfhwc", "conv_2d_nhwgc_gfhwc_q",
    "conv_3d", "conv_3d_ncdhw_fcdhw", "conv_3d_ndhwc_dhwcf", "conv_3d_ndhwc_dhwcf_q",
    "depthwise_conv_1d_ncw_cw", "depthwise_conv_1d_nwc_wc", "depthwise_conv_1d_nwc_wcm",
    "depthwise_conv_2d_nchw_chw", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwc_q",
    "depthwise_conv_2d_nhwc_hwcm", "depthwise_conv_2d_nhwc_hwcm_q",
    "depthwise_conv_3d_ncdhw_cdhw", "depthwise_conv_3d_ndhwc_dhwc", "depthwise_conv_3d_ndhwc_dhwcm",
)  # fmt: skip

_EVERY_POOLING = ("sum", "max", "min", "max_unsigned", "min_unsigned")
_POOLINGS = {
    "ncw": _EVERY_POOLING[:2],
    "nchw": _EVERY_POOLING[:2],
    "nwc": _EVERY_POOLING,
    "nhwc": _EVERY_POOLING,
    "ndhwc": _EVERY_POOLING[:3],
}

_FUNCTIONS = {"sum": "add", "max": "max_signed", "min": "min_signed"}

# Loops run over the output and then over the filter, except with these filters.
_LOOP_ORDERS = {
    "cW": "nwcW",
    "cHW": "nhwcHW",
    "cDHW": "ndhwDHWc",
    "DHWc": "ndhwDHWc",
    "DHWcm": "ndhwmDHWc",
}


def _sliding(formula: str, image: str, filter: str, output: str, is_strided: bool = True) -> Named:
    filter = "".join(letter.upper() if letter in SPATIAL else letter for letter in filter)
    image = "".join(f"*{letter}" if letter in SPATIAL else letter for letter in image)
    loops = _LOOP_ORDERS.get(filter) or "".join(dict.fromkeys(output + filter))
    inputs = (image, filter, "", "") if formula == "quantized" else (image, filter)
    return Named(formula, len(inputs), loops, (*inputs, output), is_strided)


def _convolution(name: str) -> Named:
    """The name spells the layouts of the image and of the filter, and so that of the output."""
    _, rank, *layouts = name.removeprefix("depthwise_").removesuffix("_q").split("_")
    image, filter = layouts or [SPATIAL[-int(rank[0]) :]] * 2
    output = image.replace("c", "f") if "f" in filter else image + "m" * ("m" in filter)
    formula = "quantized" if name.endswith("_q") else "product"
    return _sliding(formula, image, filter, output, is_strided=bool(layouts))


def _pooling(layout: str, function: str) -> Named:
    window = "".join(letter for letter in layout if letter in SPATIAL)
    return _sliding(f"pool_{_FUNCTIONS.get(function, function)}", layout, window, layout)


NAMED: dict[str, Named] = {
    f"linalg.{name}": named
    for name, named in {
        **{name: Named(name, ARITIES[name]) for name in (*UNARY, *_BINARY, "select")},
        **{name: Named(_FUNCTIONS[name], 2) for name in ("max", "min")},
        "copy": Named("copy", 1),
        "fill": Named("fill", 1),
        "fill_rng_2d": Named("random", 3, "mn", ("", "", "", "mn")),
        **_PRODUCTS,
        **{name: _convolution(name) for name in _CONVOLUTIONS},
        **{
            f"pooling_{layout}_{function}": _pooling(layout, function)
            for layout, functions in _POOLINGS.items()
            for function in functions
        },
    }.items()
}

MAPPED = ("linalg.matmul", "linalg.batch_matmul", "linalg.batch_reduce_matmul", "linalg.contract")
"""The products that take `indexing_maps`."""

CASTING = (*MAPPED, "linalg.copy")
"""The ops that take `cast`."""

MOVING = ("linalg.transpose", "linalg.broadcast")
"""The ops that only move elements."""

STRUCTURED = frozenset(
    (*NAMED, *MOVING, "linalg.elementwise", "linalg.generic", "linalg.map", "linalg.reduce")
)
"""The ops that have a generic form."""
