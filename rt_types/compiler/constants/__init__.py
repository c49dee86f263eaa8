"""Large constants, whose bytes stay out of LLVM. The code only names their symbols.

folding    takes the computations on constants out of a module
table      describes where the bytes of each symbol come from
storage    produces those bytes, when the code is loaded or a library is written
embedding  puts them into a library's file
"""
