"""LLVM 22's names of CPUs, without Arm's before v6-M and v7, or x86's aliases with underscores.

LLVM lists them only on standard error, and warns or aborts at any other. A test compares the lists.
"""

_NAMES = {
    "x86_64": """
        alderlake amdfam10 arrowlake arrowlake-s athlon-fx athlon64 athlon64-sse3 atom barcelona
        bdver1 bdver2 bdver3 bdver4 bonnell broadwell btver1 btver2 cannonlake cascadelake
        clearwaterforest cooperlake core-avx-i core-avx2 core2 corei7 corei7-avx diamondrapids
        emeraldrapids goldmont goldmont-plus gracemont grandridge graniterapids graniterapids-d
        haswell icelake-client icelake-server ivybridge k8 k8-sse3 knl knm lunarlake meteorlake
        nehalem nocona novalake opteron opteron-sse3 pantherlake penryn raptorlake rocketlake
        sandybridge sapphirerapids sierraforest silvermont skx skylake skylake-avx512 slm tigerlake
        tremont westmere wildcatlake x86-64 x86-64-v2 x86-64-v3 x86-64-v4 znver1 znver2 znver3
        znver4 znver5""",
    "i686": """
        athlon athlon-4 athlon-mp athlon-tbird athlon-xp c3 c3-2 geode i386 i486 i586 i686 k6 k6-2
        k6-3 lakemont pentium pentium-m pentium-mmx pentium2 pentium3 pentium3m pentium4 pentium4m
        pentiumpro prescott winchip-c6 winchip2 yonah""",
    "armv7": """
        cortex-a12 cortex-a15 cortex-a17 cortex-a32 cortex-a35 cortex-a5 cortex-a510 cortex-a53
        cortex-a55 cortex-a57 cortex-a7 cortex-a710 cortex-a72 cortex-a73 cortex-a75 cortex-a76
        cortex-a76ae cortex-a77 cortex-a78 cortex-a78ae cortex-a78c cortex-a8 cortex-a9 cortex-m0
        cortex-m0plus cortex-m1 cortex-m23 cortex-m3 cortex-m33 cortex-m35p cortex-m4 cortex-m52
        cortex-m55 cortex-m7 cortex-m85 cortex-r4 cortex-r4f cortex-r5 cortex-r52 cortex-r52plus
        cortex-r7 cortex-r8 cortex-x1 cortex-x1c cyclone exynos-m3 exynos-m4 exynos-m5 krait kryo
        neoverse-n1 neoverse-n2 neoverse-v1 sc000 sc300 star-mc1 star-mc3 swift""",
    "aarch64": """
        a64fx ampere1 ampere1a ampere1b ampere1c apple-a10 apple-a11 apple-a12 apple-a13 apple-a14
        apple-a15 apple-a16 apple-a17 apple-a18 apple-a19 apple-a7 apple-a8 apple-a9 apple-m1
        apple-m2 apple-m3 apple-m4 apple-m5 apple-s10 apple-s4 apple-s5 apple-s6 apple-s7 apple-s8
        apple-s9 c1-nano c1-premium c1-pro c1-ultra carmel cobalt-100 cortex-a320 cortex-a34
        cortex-a35 cortex-a510 cortex-a520 cortex-a520ae cortex-a53 cortex-a55 cortex-a57
        cortex-a65 cortex-a65ae cortex-a710 cortex-a715 cortex-a72 cortex-a720 cortex-a720ae
        cortex-a725 cortex-a73 cortex-a75 cortex-a76 cortex-a76ae cortex-a77 cortex-a78
        cortex-a78ae cortex-a78c cortex-r82 cortex-r82ae cortex-x1 cortex-x1c cortex-x2 cortex-x3
        cortex-x4 cortex-x925 cyclone exynos-m3 exynos-m4 exynos-m5 falkor fujitsu-monaka gb10
        grace kryo neoverse-512tvb neoverse-e1 neoverse-n1 neoverse-n2 neoverse-n3 neoverse-v1
        neoverse-v2 neoverse-v3 neoverse-v3ae olympus oryon-1 saphira thunderx thunderx2t99
        thunderx3t110 thunderxt81 thunderxt83 thunderxt88 tsv110""",
    "riscv32": """
        andes-a25 andes-a45 andes-n45 generic-rv32 rocket-rv32 rp2350-hazard3 sifive-e20 sifive-e21
        sifive-e24 sifive-e31 sifive-e34 sifive-e76 syntacore-scr1-base syntacore-scr1-max
        syntacore-scr3-rv32 syntacore-scr4-rv32 syntacore-scr5-rv32""",
    "riscv64": """
        andes-ax25 andes-ax45 andes-ax45mpv andes-nx45 generic-rv64 mips-p8700 rocket-rv64
        sifive-p450 sifive-p470 sifive-p550 sifive-p670 sifive-p870 sifive-s21 sifive-s51
        sifive-s54 sifive-s76 sifive-u54 sifive-u74 sifive-x280 sifive-x390 spacemit-x60
        syntacore-scr3-rv64 syntacore-scr4-rv64 syntacore-scr5-rv64 syntacore-scr7 tt-ascalon-d8
        veyron-v1 xiangshan-kunminghu xiangshan-nanhu""",
    "wasm32": "bleeding-edge lime1 mvp",
}

CPU_NAMES = {architecture: names.split() for architecture, names in _NAMES.items()}
CPU_NAMES["i686"] += CPU_NAMES["x86_64"]
