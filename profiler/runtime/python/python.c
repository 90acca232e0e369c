/* CPython's frames. They are read with or without the GIL: only their own thread changes them, and they keep their
 * code objects alive, which never move or change. */
#include <pthread.h>

#include "profiler/ledger/names.h"
#include "profiler/runtime/python/layout.h"
#include "profiler/runtime/python/objects.h"
#include "profiler/runtime/runtime.h"

enum { OBJECT_TYPE = 8, FIRST_NATIVE_OWNER = 3, REFERENCE_TAGS = 3 };

static struct hs_interpreter interpreter;

static struct {
    const struct hs_python_layout *layout;
    uintptr_t code_type;
    uintptr_t (*own_thread)(void);
    int (*is_initialized)(void);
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
    if (!hs_may_be_pointer(code) || HS_POINTER(code, OBJECT_TYPE) != python.code_type)
        return true;
    /* From 3.13 a helper runs around __init__, with that name as its file too. */
    if (layout->minor < 13 || HS_POINTER(code, layout->code.name) != HS_POINTER(code, layout->code.file))
        step->frame = hs_python_frame(layout, frame, code);
    return true;
}

/* Shutdown frees the state of threads that still run native code, after it has ceased to count as initialised. So
 * what was read from a state holds only if that is still so afterwards. */
static uintptr_t innermost_frame(void)
{
    const struct hs_python_layout *layout = python.layout;
    uintptr_t thread = python.is_initialized() ? python.own_thread() : 0;
    if (!thread || HS_POINTER(thread, layout->thread.id) != (uintptr_t)pthread_self())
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

static bool offer(const struct link_map *object)
{
    const char *(*get_version)(void) = hs_object_symbol(object, "Py_GetVersion");
    if (!get_version || !hs_script_claim(&interpreter, object, "python"))
        return false;
    python.code_type = (uintptr_t)hs_script_variable(object, "PyCode_Type");
    python.own_thread = hs_object_symbol(object, "PyGILState_GetThisThreadState");
    python.is_initialized = hs_object_symbol(object, "Py_IsInitialized");
    bool is_whole = python.code_type && python.own_thread && python.is_initialized;
    python.layout = is_whole ? hs_python_layout(get_version(), python.code_type) : NULL;
    interpreter.loop = hs_script_function(object, "_PyEval_EvalFrameDefault");
    if (python.layout) {
        hs_python_watch_objects(object, interpreter.code);
    } else {
        char version[16] = "";
        memcpy(version, get_version(), HS_MIN(strcspn(get_version(), " "), sizeof version - 1));
        hs_ledger_note("This build of Python ", version, " is unknown to heapsip, so stacks have native frames only.");
    }
    hs_script_publish(&interpreter, object);
    return true;
}

const struct hs_runtime hs_python = {.offer = offer, .extend = extend};
