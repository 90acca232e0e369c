#include "exporter/analysis/site/origin.h"

#include <string.h>

enum { KINDS = HS_CODE_ALLOCATOR + 1, LONGEST_WORD = 96 };

/* Paths are few, so they are matched by regular expressions, the highest kind first. */
static const char *const module_patterns[KINDS] = {
    [HS_CODE_ALLOCATOR] = "(^|/)lib(jemalloc|tcmalloc|mimalloc|gc[.-]|gccpp|heapsip\\.)[^/]*$",
    [HS_CODE_RUNTIME] = "(^|/)(lib(c|m|dl|rt|pthread|resolv|stdc\\+\\+|c\\+\\+|c\\+\\+abi|gcc_s|gomp|perl|node|jvm)"
                        "(-[0-9.]+)?\\.so|lib(std-[0-9a-f]+\\.|ruby[.-]|python[0-9]|nss_)|ld-(linux|musl|2)|linux-vdso)"
                        "[^/]*$|(^|/)((ruby|python|perl)[0-9.]*[dmt]?|beam(\\.[a-z]+)*|node|nodejs)$"
                        "|/lib-dynload/|/ruby/[0-9][0-9.+]*/(?!gems/|extensions/)|/erlang/(lib|erts-[^/]*)/",
    [HS_CODE_LIBRARY] = "^(/usr(/local)?)?/lib(32|64)?/.*\\.so(\\.[0-9.]+)?$|/(site|dist)-packages/|/gems/",
};

static const char *const file_patterns[KINDS] = {
    [HS_CODE_RUNTIME] =
        "/include/([^/]+/)?(c\\+\\+|bits)/|/lib/(gcc|clang)/|/lib(stdc\\+\\+-v3|gcc)/"
        "|^/rustc/|^/rust/deps/|^/usr/src/rustc-|(^|/)library/(core|alloc|std)/src/|/hashbrown[^/]*/src/"
        "|/(lib|lib64|share)/crystal/|/crystal(-[0-9][^/]*|/[0-9][^/]*)/src/|^expanded macro"
        "|/lib(64)?/python[0-9.]+t?/(?!(site|dist)-packages/)|^<(frozen|built-in|internal:|cfunc)"
        "|/ruby/([0-9][0-9.+]*/(?!gems/|bundler/gems/)|(vendor|site)_ruby/([0-9.]+/)?rubygems)|^/usr/share/ruby/"
        "|/erlang/(lib|erts-[^/]*)/"
        "|(^|/go[^/]*/src/)(runtime|internal|bufio|bytes|compress|container|context|crypto|encoding|fmt|io|log|maps|"
        "math|net|os|reflect|regexp|slices|sort|strconv|strings|sync|syscall|text|time)/.*\\.(go|s)$",
    [HS_CODE_LIBRARY] =
        "^/usr/(local/)?include/|/(site|dist)-packages/|/gems/|/vendor_ruby/|/\\.?cargo/(registry|git)/"
        "|/pkg/mod/|/node_modules/|(^|/)lib/[^/]+/src/.*\\.cr$|/(\\.conan2?|vcpkg_installed)/|^<string>$",
};

/* Names are many, so they are looked up in sets. A word that ends in `*` is a prefix. */
enum word_list { ALLOCATORS, ALLOCATOR_METHODS, RUNTIMES, RUST, CRYSTAL, ERLANG, WORD_LISTS };

static const char *const word_lists[WORD_LISTS] = {
    [ALLOCATORS] =
        "posix_memalign aligned_alloc mmap mmap64 mremap sbrk __mmap* __libc_malloc __libc_calloc __libc_realloc "
        "_int_malloc _int_realloc sysmalloc je_* _rjem_* tc_new* tcmalloc::* mi_heap_* mi_new* _mi_* "
        "GC_malloc* GC_generic_* GC_realloc GC_debug_* GC_alloc* GC_core_* GC_gcj_malloc GC_memalign GC_posix_memalign "
        "GC::malloc* GC::realloc __crystal_malloc* __crystal_realloc* __rust_alloc* __rust_realloc __rdl_* __rg_* "
        "__rustc::__r* alloc::alloc::* <alloc::alloc::Global* std::allocator* std::__new_allocator* "
        "__gnu_cxx::new_allocator* g_slice_alloc* g_strdup* g_strconcat xasprintf xvasprintf CRYPTO_malloc "
        "CRYPTO_zalloc CRYPTO_realloc sqlite3Malloc* sqlite3MemMalloc sqlite3MemRealloc sqlite3Realloc "
        "sqlite3DbMalloc* "
        "sqlite3DbRealloc* sqlite3_malloc* sqlite3_realloc* MemoryContextAlloc* AllocSetAlloc* AllocSetRealloc "
        "repalloc "
        "ngx_alloc ngx_palloc* ngx_pnalloc ngx_pcalloc ruby_xmalloc* ruby_xcalloc ruby_xrealloc* ruby_sized_x* "
        "objspace_x* PyMem_* _PyMem_* PyObject_Malloc PyObject_Calloc PyObject_Realloc _PyObject_Malloc erts_alloc* "
        "erts_realloc* runtime.mallocgc runtime.newobject",
    [ALLOCATOR_METHODS] = "allocate do_allocate allocate_at_least",
    [RUNTIMES] =
        "std::* __gnu_cxx::* __cxxabiv1::* __cxa_* __libc_* __GI_* _IO_* _dl_* _start start_thread clone clone3 "
        "__clone __clone3 execute_native_thread_routine asprintf vasprintf getline getdelim fopen "
        "pthread_create GC_* __rust_* rust_begin_unwind runtime.* _PyEval_* global::*",
    [RUST] = "core::* alloc::* std::* hashbrown::*",
    [CRYSTAL] = "Array Base64 Box Channel Char Crystal Deque Dir Enumerable Exception Fiber File Float Float32 Float64 "
                "GC HTTP Hash IO Indexable Int Int32 Int64 Iterator JSON Log Object Path Pointer Process Range "
                "Reference Regex Set Slice Socket StaticArray String Thread Time Tuple UInt8 UInt32 UInt64 YAML",
    [ERLANG] =
        "application application_controller application_master array atomics base64 binary c code code_server counters "
        "crypto dets dict digraph disk_log erl_* erlang error_handler erts_* ets file file_io_server file_server "
        "filename gb_sets gb_trees gen gen_event gen_fsm gen_sctp gen_server gen_statem gen_tcp gen_udp global inet "
        "inet_* init io io_lib* json kernel lists logger logger_server logger_std_h logger_h_common maps math mnesia* "
        "net_kernel orddict ordsets os persistent_term prim_* proc_lib proplists queue rand re rpc erpc sets socket "
        "ssl "
        "ssl_* string supervisor sys timer tls_* unicode unicode_util zlib elixir* Elixir.Agent* Elixir.Base "
        "Elixir.Enum "
        "Elixir.Enumerable* Elixir.File Elixir.GenServer Elixir.IO Elixir.Kernel* Elixir.Keyword Elixir.List "
        "Elixir.Map "
        "Elixir.MapSet Elixir.Process Elixir.Stream* Elixir.String Elixir.Task Elixir.Task.Supervised",
};

struct words {
    char **all;
    GHashTable *whole;
    GSList *prefixes[256]; /* by first byte */
};

struct path_rules {
    GRegex *patterns[KINDS];
    GHashTable *verdicts; /* path -> kind + 1 */
};

struct hs_origins {
    struct path_rules modules, files;
    struct words words[WORD_LISTS];
    GRegex *wrapper;
};

static void compile_path_rules(struct path_rules *rules, const char *const patterns[KINDS])
{
    for (int kind = 0; kind < KINDS; kind++)
        rules->patterns[kind] = patterns[kind] ? g_regex_new(patterns[kind], G_REGEX_RAW, 0, NULL) : NULL;
    rules->verdicts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void compile_words(struct words *words, const char *list)
{
    words->all = g_strsplit(list, " ", -1);
    words->whole = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **word = words->all; *word; word++) {
        char *star = strchr(*word, '*');
        if (star) {
            *star = '\0';
            words->prefixes[(guchar)(*word)[0]] = g_slist_prepend(words->prefixes[(guchar)(*word)[0]], *word);
        } else {
            g_hash_table_add(words->whole, *word);
        }
    }
}

struct hs_origins *hs_origins_new(void)
{
    struct hs_origins *origins = g_new0(struct hs_origins, 1);
    compile_path_rules(&origins->modules, module_patterns);
    compile_path_rules(&origins->files, file_patterns);
    for (int list = 0; list < WORD_LISTS; list++)
        compile_words(&origins->words[list], word_lists[list]);
    /* A C library call under a short or customary prefix: xmalloc, g_try_malloc0, ztrycalloc_usable, safe_strdup.
     * `grow_by_realloc` is not one. */
    origins->wrapper = g_regex_new("^_*([a-z]{1,2}_+|(safe|checked|must|mem|sys|real|wrap|xml)_?)?[a-z]?(try_?)?"
                                   "(malloc|calloc|realloc|zalloc|palloc|valloc|memalign|strdup|strndup|memdup)"
                                   "(x|[0-9]*|_?array)(_(n|usable|internal|aligned|or_die|or_abort|checked|impl))*$",
                                   G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
    return origins;
}

static void free_path_rules(struct path_rules *rules)
{
    for (int kind = 0; kind < KINDS; kind++)
        g_clear_pointer(&rules->patterns[kind], g_regex_unref);
    g_hash_table_unref(rules->verdicts);
}

void hs_origins_free(struct hs_origins *origins)
{
    free_path_rules(&origins->modules);
    free_path_rules(&origins->files);
    for (struct words *words = origins->words; words < origins->words + WORD_LISTS; words++) {
        for (size_t i = 0; i < G_N_ELEMENTS(words->prefixes); i++)
            g_slist_free(words->prefixes[i]);
        g_hash_table_unref(words->whole);
        g_strfreev(words->all);
    }
    g_regex_unref(origins->wrapper);
    g_free(origins);
}

static enum hs_code_kind judge_path(struct path_rules *rules, const char *path)
{
    if (!*path || strnlen(path, PATH_MAX) == PATH_MAX)
        return HS_CODE_USER;
    int kind = GPOINTER_TO_INT(g_hash_table_lookup(rules->verdicts, path)) - 1;
    if (kind >= 0)
        return kind;
    kind = HS_CODE_ALLOCATOR;
    while (kind > HS_CODE_USER && !(rules->patterns[kind] && g_regex_match(rules->patterns[kind], path, 0, NULL)))
        kind--;
    g_hash_table_insert(rules->verdicts, g_strdup(path), GINT_TO_POINTER(kind + 1));
    return kind;
}

enum hs_code_kind hs_module_origin(struct hs_origins *origins, const char *path)
{
    return judge_path(&origins->modules, path);
}

static bool is_listed(const struct hs_origins *origins, enum word_list list, const char *name)
{
    const struct words *words = &origins->words[list];
    for (const GSList *prefix = words->prefixes[(guchar)*name]; prefix; prefix = prefix->next)
        if (strncmp(name, prefix->data, strlen(prefix->data)) == 0)
            return true;
    return g_hash_table_contains(words->whole, name);
}

/* Looks up the part of `name` before any of `stops`. */
static bool starts_with_listed(const struct hs_origins *origins, enum word_list list, const char *name,
                               const char *stops)
{
    char word[LONGEST_WORD];
    g_strlcpy(word, name, MIN(strcspn(name, stops) + 1, sizeof word));
    return is_listed(origins, list, word);
}

/* `push` of `ns::List<ns::Item>::push`. */
static const char *own_name(const char *name)
{
    const char *own = name;
    int depth = 0;
    for (const char *at = name; *(at += strcspn(at, "<>():")); at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (depth == 0 && at[0] == ':' && at[1] == ':')
            own = at + 2;
    }
    return own;
}

bool hs_sounds_like_allocator(const char *name)
{
    const char *word = strstr(own_name(name), "lloc");
    return word && word > name && g_ascii_tolower(word[-1]) == 'a';
}

static bool is_script(const struct hs_function *function)
{
    return g_str_has_suffix(function->file, ".py") || g_str_has_suffix(function->file, ".rb");
}

static bool is_allocator(const struct hs_origins *origins, const struct hs_function *function)
{
    const char *name = function->name, *own = own_name(name);
    if (g_str_has_prefix(own, "operator new") || strstr(name, "::GlobalAlloc>::") ||
        starts_with_listed(origins, ALLOCATORS, name, "(") ||
        (own != name && starts_with_listed(origins, ALLOCATOR_METHODS, own, "(<")))
        return true;
    /* Crystal writes `new` itself, and gives it the place of the user's `initialize`. */
    if (strcmp(own, "new") == 0 && (g_str_has_suffix(function->file, ".cr") || *function->system_name == '*'))
        return true;
    return (strstr(own, "lloc") || strstr(own, "dup") || strstr(own, "align")) &&
           g_regex_match(origins->wrapper, own, 0, NULL);
}

/* C++ programs have namespaces called `core` too. */
static bool may_be_rust(const struct hs_function *function)
{
    if (*function->file)
        return g_str_has_suffix(function->file, ".rs");
    const char *hash = g_strrstr(function->system_name, "17h");
    return !g_str_has_prefix(function->system_name, "_Z") || (hash && strlen(hash) == strlen("17h0123456789abcdefE"));
}

/* `<T as Trait>::method` belongs to T's crate, or to the trait's if T is a primitive or a parameter. */
static bool is_rust_library(const struct hs_origins *origins, const char *name)
{
    const char *trait = *name == '<' ? strstr(name, " as ") : NULL;
    if (trait && !memchr(name, ':', trait - name))
        return is_listed(origins, RUST, trait + strlen(" as "));
    return is_listed(origins, RUST, name + strspn(name, "<&"));
}

/* module:function/arity */
static bool is_erlang(const char *name)
{
    const char *colon = strchr(name, ':'), *slash = strrchr(name, '/');
    return colon && colon[1] != ':' && slash > colon && g_ascii_isdigit(slash[1]);
}

static bool is_runtime(const struct hs_origins *origins, const struct hs_function *function)
{
    const char *name = function->name;
    if (is_erlang(name))
        return starts_with_listed(origins, ERLANG, name + (*name == '\''), ":'");
    if (*function->system_name == '*' || *function->system_name == '~')
        return !*function->file && starts_with_listed(origins, CRYSTAL, name + (*name == '~'), "(:#");
    if (*name == '[' && g_str_has_suffix(name, "]") && name[1] != ']')
        return true;
    if (is_rust_library(origins, name) && may_be_rust(function))
        return true;
    /* With a file of its own, a `clone` or `getline` is the user's. */
    bool plain = !strpbrk(name, ":._");
    return is_listed(origins, RUNTIMES, name) && !(plain && *function->file);
}

/* The few lines in bin/ that start a program which was installed as a package or gem. */
static bool is_launcher(const struct hs_function *function)
{
    const char *folder = *function->name == '<' ? g_strrstr(function->file, "bin/") : NULL;
    return folder && !strchr(folder + strlen("bin/"), '/');
}

enum hs_code_kind hs_function_origin(struct hs_origins *origins, const struct hs_function *function)
{
    if (!is_script(function) && is_allocator(origins, function))
        return HS_CODE_ALLOCATOR;
    if (!is_script(function) && is_runtime(origins, function))
        return HS_CODE_RUNTIME;
    if (is_launcher(function))
        return HS_CODE_LIBRARY;
    /* The top level of a Crystal program has lines of every file. */
    return strcmp(function->name, "__crystal_main") == 0 ? HS_CODE_USER : judge_path(&origins->files, function->file);
}
