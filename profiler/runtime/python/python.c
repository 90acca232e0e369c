/* CPython's frames. They are read with or without the GIL: only their own thread changes them, and they keep their
 * code objects alive, which never move or change. */
#include <pthread.h>

#include "profiler/ledger/names.h"
#include "profiler/runtime/python/heap.h"
#include "profiler/runtime/python/mimalloc.h"
#include "profiler/runtime/python/pymalloc.h"
#include "profiler/runtime/runtime.h"

enum { FIRST_NATIVE_OWNER = 3, REFERENCE_TAGS = 3 };

static struct hs_interpreter interpreter;

static struct {
    const struct hs_python_layout *layout;
    const char *version;
    uintptr_t code_type;
    uintptr_t (*own_thread)(void);
    int (*is_initialized)(void);
    bool knows_threads;
} python;

static bool read_frame(void *cursor, struct hs_script_step *step)
{
    const struct hs_python_layout *layout = python.layout;
    uintptr_t frame = *(uintptr_t *)cursor;
    if (!hs_may_be_pointer(frame))
        return false;
    *(uintptr_t *)cursor = HS_POINTER(frame, layout->frame.previous);
    uint8_t kind = HS_FIELD(uint8_t, frame, layout->frame.kind);
    step->is_entry = layout->minor < 11 || (layout->minor == 11 ? kind != 0 : kind >= FIRST_NATIVE_OWNER);
    if (layout->minor > 11 && step->is_entry) /* a placeholder on the native stack */
        return true;
    uintptr_t code = HS_POINTER(frame, layout->frame.code) & ~(uintptr_t)REFERENCE_TAGS;
    if (!hs_may_be_pointer(code) || HS_POINTER(code, layout->header + HS_PYTHON_OBJECT_TYPE) != python.code_type)
        return true;
    /* From 3.13 a helper runs around __init__, with that name as its file too. */
    if (layout->minor < 13 || HS_POINTER(code, layout->code.name) != HS_POINTER(code, layout->code.file))
        step->frame = hs_python_frame(layout, frame, code);
    return true;
}

static HS_COLD void note_unknown(const char *version)
{
    char number[16] = "";
    memcpy(number, version, HS_MIN(strcspn(version, " "), sizeof number - 1));
    hs_ledger_note("This build of Python ", number, " is unknown to heapsip, so stacks have native frames only.");
}

/* A state that is not this thread's has been freed or, if none ever was, has another layout. */
static bool is_own_state(uintptr_t thread)
{
    bool is_own = HS_POINTER(thread, python.layout->thread.id) == (uintptr_t)pthread_self();
    if (HS_LIKELY(HS_LOAD(python.knows_threads)))
        return is_own;
    if (is_own)
        HS_STORE(python.knows_threads, true);
    else
        note_unknown(python.version);
    return is_own;
}

/* Shutdown frees the state of threads that still run native code, after it has ceased to count as initialised. So
 * what was read from a state holds only if that is still so afterwards. */
static uintptr_t innermost_frame(void)
{
    const struct hs_python_layout *layout = python.layout;
    uintptr_t thread = python.is_initialized() ? python.own_thread() : 0;
    if (!thread || !is_own_state(thread))
        return 0;
    uintptr_t frame = HS_POINTER(thread, layout->thread.frame);
    if (!python.is_initialized() || !hs_may_be_pointer(frame))
        return 0;
    return layout->thread.in_call < 0 ? frame : HS_POINTER(frame, layout->thread.in_call);
}

static void extend(struct hs_trace *trace)
{
    if (!hs_script_is_loaded(&interpreter) || !python.layout)
        return;
    uintptr_t frame = innermost_frame();
    hs_script_weave(trace, &interpreter, read_frame, &frame);
}

static bool maps_heap(uintptr_t caller, size_t size)
{
    (void)size;
    return hs_range_holds(interpreter.code, caller) && hs_script_is_loaded(&interpreter) && python.layout &&
           hs_python_mimalloc_maps(interpreter.object, caller, python.is_initialized());
}

static bool offer(const struct link_map *object)
{
    const char *(*get_version)(void) = hs_object_symbol(object, "Py_GetVersion");
    if (!get_version || !hs_script_claim(&interpreter, object, "python"))
        return false;
    python.code_type = (uintptr_t)hs_script_variable(object, "PyCode_Type");
    python.own_thread = hs_object_symbol(object, "PyGILState_GetThisThreadState");
    python.is_initialized = hs_object_symbol(object, "Py_IsInitialized");
    bool is_whole = python.code_type && python.own_thread && python.is_initialized;
    bool is_free_threaded = hs_object_definition(object, "_Py_MergeZeroLocalRefcount");
    python.version = get_version();
    python.layout = is_whole ? hs_python_layout(python.version, is_free_threaded, python.code_type) : NULL;
    interpreter.loop = hs_script_symbol(object, "_PyEval_EvalFrameDefault");
    if (!python.layout) {
        note_unknown(python.version);
    } else if (hs_python_heap_start(object, interpreter.code, python.layout)) {
        hs_python_watch_arenas(object);
        hs_python_mimalloc_start(is_free_threaded);
    }
    hs_script_publish(&interpreter, object);
    return true;
}

static void stop(void)
{
    if (hs_script_is_loaded(&interpreter) && python.layout && hs_python_heap.id != HS_NO_HEAP) {
        hs_python_leave_arenas(interpreter.object);
        hs_python_mimalloc_stop();
    }
    hs_script_publish(&interpreter, NULL);
}

const struct hs_runtime hs_python = {.offer = offer, .extend = extend, .backs_a_heap = maps_heap, .stop = stop};
