/* What a language runtime must be told at its start, so that its frames get names. */
#ifndef HS_LAUNCH_RUNTIME_FLAGS_H
#define HS_LAUNCH_RUNTIME_FLAGS_H

/* Changes our environment, which COMMAND inherits. `path` is the file that its first word names. */
void hs_set_runtime_flags(const char *path, char **command);

#endif
