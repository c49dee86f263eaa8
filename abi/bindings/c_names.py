"""Users' names and text in C, where they must stay names and text."""

import re

_KEYWORDS = """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class compl
    complex concept const const_cast consteval constexpr constinit continue co_await co_return
    co_yield decltype default delete do double dynamic_cast else enum errno explicit export extern
    false float for friend goto I i386 if imaginary inline int linux long main mutable namespace new
    noexcept noreturn not not_eq NULL nullptr offsetof operator or or_eq private protected public
    register reinterpret_cast requires restrict return short signed sizeof static static_assert
    static_cast std stderr stdin stdout struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unix unreachable unsigned using virtual void
    volatile while xor xor_eq
"""
# Compilers know these functions without a header, and would take ours for theirs.
_MATH = """
    acos acosh asin asinh atan atan2 atanh cabs cacos cacosh carg casin casinh catan catanh cbrt
    ccos ccosh ceil cexp cimag clog conj copysign cos cosh cpow cproj creal csin csinh csqrt ctan
    ctanh drem erf erfc exp exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma
    hypot ilogb isinf isnan j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint
    lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint round roundeven scalb
    scalbn signbit significand sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn
"""
_LIBC = """
    abort abs aligned_alloc alloca bcmp bcopy bzero calloc div execl execv exit ffs fork fprintf
    fputc fputs free fscanf fwrite imaxabs index isalnum isalpha isascii isblank iscntrl isdigit
    isgraph islower isprint ispunct isspace isupper isxdigit labs llabs malloc memchr memcmp memcpy
    memmove mempcpy memset printf putc putchar puts rand read realloc remove rename rindex scanf
    select snprintf sprintf sscanf stpcpy strcasecmp strcat strchr strcmp strcpy strcspn strdup
    strftime strlen strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn strstr time
    tolower toupper vprintf vsnprintf vsprintf write
"""
_RESERVED = set(_KEYWORDS.split())
_LIBRARY = {*_LIBC.split(), *(name + suffix for name in _MATH.split() for suffix in ("", "f", "l"))}

# What the implementation reserves, the names of types and of macros, and our own.
_RESERVED_SHAPE = re.compile(r"_[A-Z_].*|.*__.*|.*_t|[A-Z0-9]+_[A-Z0-9_]+|(?i:rt)_.*")
# The standard headers have these macros too, which only matter to a file that includes them.
_MACRO = re.compile(
    r"E[A-Z0-9]{3,}|EIO|W?EOF|SIG[A-Z0-9]+|BUFSIZ|INFINITY|NAN|[LMP]_\w+|alloca|setjmp|va_\w+"
)


def is_macro(name: str) -> bool:
    return bool(_MACRO.fullmatch(name))


def is_identifier(name: str) -> bool:
    is_word = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)
    return bool(is_word) and name not in _RESERVED and not _RESERVED_SHAPE.fullmatch(name)


def is_in_libc(name: str) -> bool:
    return name in _LIBRARY


def is_function_name(name: str) -> bool:
    return is_identifier(name) and not is_in_libc(name)


def word(name: str) -> str:
    """Only the letters and digits of `name`, with single underscores between their runs."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", name)) or "x"


class Scope:
    """Hands out identifiers, each once."""

    def __init__(self) -> None:
        self.taken: set[str] = set()

    def fresh(self, stem: str) -> str:
        name, count = stem, 1
        while name in self.taken:
            count += 1
            name = f"{stem}_{count}"
        self.taken.add(name)
        return name

    def like(self, name: str, prefix: str) -> str:
        """`name` if it can be an identifier, and else one that resembles it."""
        candidates = (name, word(name), f"{prefix}_{word(name)}", f"{prefix}_{word(name)}_x")
        return self.fresh(next(n for n in candidates if is_identifier(n) and not is_macro(n)))


def comment(text: str) -> str:
    """A comment that nothing in `text` can end: it holds no slash, backslash or line break."""
    safe = (c if " " <= c <= "~" and c not in "/\\" else f"<U+{ord(c):04X}>" for c in text)
    return f"/* {''.join(safe)} */"
