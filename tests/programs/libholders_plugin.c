/* Loaded with dlopen, so that its thread-local lives in a block from malloc. */
void *plugin_global;
__thread void *plugin_local;

void plugin_keep(void *global, void *local)
{
    plugin_global = global;
    plugin_local = local;
}
