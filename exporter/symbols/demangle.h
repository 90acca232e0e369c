/* Linker names as people write them. */
#ifndef HS_SYMBOLS_DEMANGLE_H
#define HS_SYMBOLS_DEMANGLE_H

/* Decodes C++, Rust (legacy and v0) and Crystal names. Parameter lists, Rust's hashes, symbol versions and compiler
 * suffixes such as `.constprop.0` and `.cold` are left out. Any other name is copied. Free with g_free. */
char *hs_demangle(const char *symbol);
/* A C++ function's name with its parameters, which tell overloads apart; NULL for any other. Free with g_free. */
char *hs_demangle_signature(const char *symbol);
/* Only takes off the version and the compiler's suffixes. Free with g_free. */
char *hs_strip_symbol_suffixes(const char *symbol);

/* A name from a script or a perf map, as its language writes it: Erlang's `'Elixir.Shop':main/1` is `Shop.main/1`.
 * Any other name is copied. Free with g_free. */
char *hs_spell_script_name(const char *name);

#endif
